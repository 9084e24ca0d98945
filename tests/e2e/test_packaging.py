"""What the package installs beside the programs: alert rules and bash completion."""

import json
import re

import pytest

from harness import BUILD, ROOT, run
from monitored import ALERTS

pytestmark = pytest.mark.unsanitized

# An alert, the labels that it adds, series that raise it, and series that must not.
# Samples are a minute apart.
CASES = [
    ("ShrikeDown", {}, {"shrike_up": "0x30"}, {"shrike_up": "1x29 0"}),
    ("ShrikeUnreachable", {}, {"up": "1 0x29", "shrike_up": "1 stale"}, {"up": "0x30"}),
    ("ShrikeLinkDown", {}, {"shrike_link_up": "0x30"}, {"shrike_link_up": "1x30"}),
    ("ShrikeCoreStuck", {"core": "1"},
     {"shrike_core_silent_seconds": "2x30"}, {"shrike_core_silent_seconds": "0.1x30"}),
    ("ShrikeCoreBusy", {"core": "1"},
     {"shrike_core_busy_seconds_total": "0+57x30"}, {"shrike_core_busy_seconds_total": "0+50x30"}),
    ("ShrikeErrorReplies", {},
     {"shrike_error_replies_total": "0+6000x30", "shrike_commands_total": "0+60000x30"},
     {"shrike_error_replies_total": "0+30x30", "shrike_commands_total": "0+30x30"}),
    ("ShrikeRefusesConnections", {},
     {"shrike_connections_rejected_total": "0+1x30"},
     {"shrike_connections_rejected_total": "7x30"}),
    ("ShrikeFinding", {"kind": "hot_key"},
     {"shrike_insight_findings": "1x30"}, {"shrike_insight_findings": "0x25 1x4"}),
    ("ShrikeClusterUnhealthy", {},
     {"shrike_cluster_healthy": "0x30"}, {"shrike_cluster_healthy": "1x27 0x2"}),
]


def selector(name, **labels):
    return name + "{" + ",".join(f'{label}="{value}"' for label, value in labels.items()) + "}"


def rule_test(alert, labels, bad, good):
    """Of two boxes, the alert fires for the bad one, and no other alert fires."""
    series = [{"series": selector(name, job="cache", instance=box, **labels), "values": values}
              for box, metrics in [("bad", bad), ("good", good)]
              for name, values in metrics.items()]
    firing = 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
    expected = [{"labels": selector("", alertname=alert, instance="bad"), "value": 1}]
    return {"name": alert, "interval": "1m", "input_series": series,
            "promql_expr_test": [{"expr": firing, "eval_time": "30m", "exp_samples": expected}]}


def test_each_alert_fires_for_its_trouble_alone(tmp_path):
    run("promtool", "check", "rules", "--lint-fatal", ALERTS)
    assert re.findall(r"alert: (\w+)", ALERTS.read_text()) == [case[0] for case in CASES]
    (tmp_path / "tests.yml").write_text(json.dumps(
        {"rule_files": [str(ALERTS)], "tests": [rule_test(*case) for case in CASES]}))
    run("promtool", "test", "rules", tmp_path / "tests.yml")


def complete(line):
    """What bash offers at the end of the line."""
    program, *words = line.split(" ")
    script = """source "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        [[ $(complete -p "${1##*/}") =~ -F\\ ([a-z_]+) ]] && "${BASH_REMATCH[1]}" "$1"
        echo "${COMPREPLY[@]}" """
    return set(run("bash", "-c", script, "bash", ROOT / "scripts/packaging/completion.bash",
                   BUILD / program, *words).split())


@pytest.mark.parametrize("line, offered", [
    ("shrikectl c", "capture cluster config"),
    ("shrikectl --json --node first t", "tenant top"),
    ("shrikectl --node ", ""),
    ("shrikectl config ", "check get reload set unset"),
    ("shrikectl --node first cluster re", "rebalance remove"),
    ("shrikectl tenant add feed --re", "--read-only --read-write"),
    ("shrikectl config check ", ""),
    ("shrikectl status --j", "--json"),
    ("shrike --busy", "--busy-poll"),
    ("shrike --config ", ""),
    ("shrike-control --no", "--node"),
    ("shrike-gen --pipe", "--pipeline"),
])
def test_completion(line, offered):
    assert complete(line) == set(offered.split())
