"""The package on a bare guest, from its installation to its removal."""

import json
import os
import random
from pathlib import Path

import pytest
import redis

from guest import NICS, SPARE, Guest, wait_until

HUGE_PAGES = "cat /proc/sys/vm/nr_hugepages"
CONFIG = "cat /etc/shrike/shrike.conf"
VALUE = random.Random(1).randbytes(200_000)


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("vm"), Path(os.environ["SHRIKE_PACKAGE"]))
    try:
        guest.run("dpkg -i /root/shrike.deb")
        yield guest
    finally:
        guest.close()


def setup_command(nic):
    return (f"shrikectl setup {nic.pci} --address {nic.address}/24 --gateway {nic.gateway} "
            "--memory 384mb")


def serving_process(client):
    try:
        return client.info("server")["process_id"]
    except (redis.ConnectionError, redis.TimeoutError):
        return None


def exchange(nic, password):
    """Small and large values, on enough connections to reach both cores."""
    clients = [redis.Redis(nic.address, password=password, socket_timeout=60) for _ in range(12)]
    for number, client in enumerate(clients):
        assert client.set(f"key{number}", VALUE)
        assert client.rpush(f"list{number}", *range(100)) == 100
    for number, client in enumerate(reversed(clients)):
        assert client.get(f"key{number}") == VALUE
        assert client.lrange(f"list{number}", -2, -1) == [b"98", b"99"]
    info = clients[0].info("all")
    assert (info["multiplexing_api"], info["workers"]) == ("dpdk", 2)
    assert info["drop_tcp_checksum"] == info["net_offload_abandoned"] == 0
    print(nic.name, {name: info[name] for name in
                     ["port_queues", "frames_handed_over", "net_frames_received"]})


def test_the_package_serves_on_loopback_before_setup(guest):
    guest.run("systemctl start shrike")
    assert guest.run("exec 3<>/dev/tcp/127.0.0.1/6379; echo PING >&3; head -n1 <&3") == "+PONG"
    wait_until(lambda: guest.attempt("shrikectl status")[0] == 0)
    assert guest.run("ps -o user= -C shrike,shrike-control").split() == ["shrike", "shrike"]
    assert guest.run("shrike --version").startswith("shrike 0.")


def test_setup_refuses_a_nic_in_use(guest):
    name = guest.run(f"ls /sys/bus/pci/devices/{SPARE.pci}/net")
    guest.run(f"ip link set {name} up; ip route add default dev {name}")
    status, output = guest.attempt(setup_command(SPARE))
    assert status == 1 and "default route" in output
    guest.run(f"ip route del default; ip address add {SPARE.address}/24 dev {name}")
    status, output = guest.attempt(setup_command(SPARE))
    assert status == 1 and SPARE.address in output
    assert guest.driver(SPARE) == SPARE.kernel_driver
    listed = json.loads(guest.run("shrikectl setup --json"))["nics"]
    assert [nic["pci"] for nic in listed] == [nic.pci for nic in [*NICS, SPARE]]


@pytest.mark.parametrize("nic", NICS, ids=lambda nic: nic.name)
def test_a_nic(guest, nic):
    def machine():
        settings = sorted(line for line in guest.run(CONFIG).splitlines() if line[:1].isalpha())
        return guest.driver(nic), guest.run(HUGE_PAGES), settings

    before = machine()
    assert "vfio-pci" in guest.run(setup_command(nic) + " --dry-run")
    assert machine() == before
    guest.run(setup_command(nic))
    assert guest.driver(nic) == "vfio-pci"
    password = guest.run("cat /etc/shrike/password")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(nic.address, socket_timeout=60).ping()
    exchange(nic, password)
    print(guest.run("shrikectl doctor"))

    client = redis.Redis(nic.address, password=password, socket_timeout=3)
    first = serving_process(client)
    guest.run(f"kill -KILL {first}")
    wait_until(lambda: serving_process(client) not in (None, first))
    exchange(nic, password)

    guest.reboot()
    wait_until(lambda: serving_process(client))
    exchange(nic, password)

    guest.run("shrikectl setup --undo")
    assert machine() == before


def test_the_watchdog_restarts_a_stuck_core(guest):
    nic = NICS[0]
    guest.run(setup_command(nic))
    client = redis.Redis(nic.address, password=guest.run("cat /etc/shrike/password"),
                         socket_timeout=3)
    first = serving_process(client)
    # One polling thread is frozen, while the thread that talks to systemd runs on.
    group = "/sys/fs/cgroup/system.slice/shrike.service/stuck"
    guest.run(f"""mkdir {group}; echo threaded >{group}/cgroup.type
        grep -l shrike-core1 /proc/{first}/task/*/comm | cut -d/ -f5 >{group}/cgroup.threads
        echo 1 >{group}/cgroup.freeze""")
    wait_until(lambda: "Watchdog timeout" in guest.run("journalctl -u shrike"))
    guest.attempt(f"echo 0 >{group}/cgroup.freeze")
    wait_until(lambda: serving_process(client) not in (None, first))


def test_doctor_names_a_fault_and_removal_gives_the_nic_back(guest):
    nic = NICS[0]
    guest.run(f"systemctl stop shrike; dpdk-devbind.py -b {nic.kernel_driver} {nic.pci}")
    status, output = guest.attempt("shrikectl doctor")
    assert status == 1 and nic.kernel_driver in output
    guest.run("systemctl restart shrike-nic; systemctl start shrike")
    guest.run("dpkg --purge shrike")
    assert (guest.driver(nic), guest.run(HUGE_PAGES)) == (nic.kernel_driver, "0")
    assert guest.attempt("ls /etc/shrike || pgrep shrike")[0] != 0
