"""A switch, and a namespace for each host that is plugged into it.

Every address is in 127.78.0.0/24, so no other machine can reach the cluster. A box has two cables:
`data` for its DPDK port, and `admin` for the kernel, over which its daemon talks to etcd.
"""

from pathlib import Path

from .processes import run

NETWORK = "127.78.0"
CALLER = f"{NETWORK}.1"
CALLER_LINK = "shrike-cluster"
NAMED_NAMESPACES = Path("/run/netns")


def give_address(enter: list[str], link: str, address: str) -> None:
    run(*enter, "sh", "-c", f"echo 1 >/proc/sys/net/ipv4/conf/{link}/route_localnet")
    # The route goes in the table where loopback claims all of 127.0.0.0/8.
    run(*enter, "ip", "-batch", "-", given=f"""
        address add {address}/32 dev {link}
        link set {link} up
        route add {NETWORK}.0/24 dev {link} src {address} table local""")


class Network:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def namespace(self, host: str) -> str:
        return f"{self._prefix}-{host}"

    def enter(self, host: str) -> list[str]:
        """The words that run a command on that host."""
        return ["nsenter", f"--net={NAMED_NAMESPACES / self.namespace(host)}"]

    def _on_switch(self, *lines: str) -> None:
        run(*self.enter("switch"), "ip", "-batch", "-", given="\n".join(lines))

    def _plug(self, port: str) -> None:
        self._on_switch(f"link set {port} master switch up")

    def create(self) -> None:
        run("ip", "netns", "add", self.namespace("switch"))
        self._on_switch("link add switch up type bridge")
        run("ip", "link", "add", CALLER_LINK, "type", "veth", "peer", "caller", "netns",
            self.namespace("switch"))
        self._plug("caller")
        give_address([], CALLER_LINK, CALLER)

    def _add_cable(self, host: str, link: str) -> None:
        self._on_switch(f"link add {host}-{link[0]} type veth peer {link} "
                        f"netns {self.namespace(host)}")
        self._plug(f"{host}-{link[0]}")

    def add_host(self, host: str, admin_address: str, has_dataplane: bool) -> None:
        run("ip", "netns", "add", self.namespace(host))
        run(*self.enter(host), "ip", "link", "set", "lo", "up")
        self._add_cable(host, "admin")
        give_address(self.enter(host), "admin", admin_address)
        if has_dataplane:
            self._add_cable(host, "data")
            run(*self.enter(host), "ip", "link", "set", "data", "arp", "off", "up")
            # Otherwise veth hands over segments whose checksums are not finished.
            run(*self.enter("switch"), "ethtool", "-K", f"{host}-d", "tx", "off")

    def connect(self, host: str, has_dataplane: bool, is_connected: bool) -> None:
        """The links stay up, so a host that is cut off only hears silence."""
        change = "master switch" if is_connected else "nomaster"
        self._on_switch(*(f"link set {host}-{link} {change}" for link in "ad"[:1 + has_dataplane]))

    def is_connected(self, host: str) -> bool:
        return "master" in run(*self.enter("switch"), "ip", "link", "show", f"{host}-a")

    def destroy(self) -> None:
        # The kernel frees a namespace's links later, and a new cluster needs this name at once.
        if CALLER_LINK + "@" in run("ip", "-brief", "link", "show"):
            run("ip", "link", "delete", CALLER_LINK)
        for path in NAMED_NAMESPACES.glob(self.namespace("*")):
            run("ip", "netns", "delete", path.name)
