"""The command line of scripts/cluster."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from .cluster import DAEMON, PORT, Cluster, Options
from .processes import ClusterError

ROOT = Path(__file__).resolve().parents[2]
NAMED_ACTIONS = {
    "kill": "crash one program: node1 (its dataplane), node1-control (its daemon), or etcd",
    "start": "start again what was killed; a box's name covers its daemon too",
    "cut": "unplug a box, or etcd, from the switch",
    "heal": "plug it in again",
}


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/cluster", description="Runs a whole cluster on this machine, on DPDK ports "
        "in network namespaces. Only this machine can reach it.")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    up = actions.add_parser("up", help="start etcd, the nodes and the proxies")
    up.add_argument("--nodes", type=count, default=3, help="how many (3)")
    up.add_argument("--proxies", type=count, default=2, help="how many (2)")
    up.add_argument("--memory", default=Options.memory, help=f"of each box ({Options.memory})")
    up.add_argument("--cores", type=count, default=1, help="workers in each box (1)")
    up.add_argument("flags", nargs="*", metavar="-- FLAG", help="more of shrike's flags")
    actions.add_parser("down", help="end every program, and remove the namespaces and the data")
    actions.add_parser("status", help="show each host, then the cluster's own status")
    actions.add_parser("add", help="start one more node, and give it its share of the slots")
    for action, words in NAMED_ACTIONS.items():
        actions.add_parser(action, help=words).add_argument("name", metavar="NAME")
    actions.add_parser("ctl", help="run shrikectl on one of the boxes", add_help=False,
                       prefix_chars="+").add_argument("words", nargs="*")
    return parser.parse_args()


def show_hosts(cluster: Cluster) -> None:
    def state(name: str) -> str:
        pid = cluster.program(name).pid
        return f"pid {pid}" if pid else "down"

    def link(name: str) -> str:
        return "" if cluster.network.is_connected(name) else "  cut off"

    print(f"{'etcd':28}{state('etcd')}{link('etcd')}")
    for box in cluster.boxes():
        print(f"{box.name:9}{f'{box.address}:{PORT}':19}{state(box.name):13}"
              f"daemon {state(box.name + DAEMON)}{link(box.name)}")
    print(f"Logs are in {cluster.folder}\n", flush=True)


def act(cluster: Cluster, arguments: argparse.Namespace) -> int:
    action = arguments.action
    if action == "up":
        cluster.up(arguments.nodes, arguments.proxies,
                   Options(arguments.memory, arguments.cores, arguments.flags))
        for proxy in cluster.boxes("proxy"):
            print(f"ready on {proxy.address}:{PORT}")
    elif action == "down":
        cluster.down()
    elif not cluster.boxes():
        raise ClusterError("no cluster is up; `scripts/cluster up` starts one")
    elif action == "status":
        show_hosts(cluster)
        return subprocess.call(cluster.ctl_command("cluster", "status"))
    elif action == "ctl":
        return subprocess.call(cluster.ctl_command(*arguments.words))
    elif action == "add":
        print(f"added {cluster.add().name}")
    elif action == "kill":
        cluster.kill(arguments.name)
    elif action == "start":
        cluster.start(arguments.name)
    else:
        cluster.connect(arguments.name, action == "heal")
    return 0


def main() -> int:
    arguments = parse_arguments()
    try:
        return act(Cluster(ROOT / os.environ.get("SHRIKE_BUILD", "build")), arguments)
    except ClusterError as error:
        print(f"scripts/cluster: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


sys.exit(main())
