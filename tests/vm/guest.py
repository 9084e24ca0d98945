"""A Debian guest with an emulated IOMMU and PCI NICs, driven through QEMU's guest agent."""

import base64
import json
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

IMAGE = Path(__file__).resolve().parents[2] / "build" / "vm"
PATIENCE = 240


@dataclass(frozen=True)
class Nic:
    name: str
    number: int
    kernel_driver: str
    device: str
    tap_options: str = ""

    @property
    def pci(self):
        return f"0000:{self.number:02x}:00.0"

    @property
    def address(self):
        return f"10.79.{self.number}.2"

    @property
    def gateway(self):
        return f"10.79.{self.number}.1"


NICS = [
    Nic("virtio", 1, "virtio-pci",
        "virtio-net-pci,disable-legacy=on,iommu_platform=on,mq=on,rss=on,vectors=8", ",queues=2"),
    Nic("e1000e", 2, "e1000e", "e1000e"),
    Nic("vmxnet3", 3, "vmxnet3", "vmxnet3"),
]
# Its cable leads nowhere. It plays the NIC that the operator logs in through.
SPARE = Nic("spare", 4, "e1000e", "e1000e")


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.5)


def nic_flags(nic):
    # A root port of its own gives each NIC an IOMMU group of its own.
    backend = (f"hubport,hubid=0,id={nic.name}" if nic is SPARE else
               f"tap,id={nic.name},ifname={nic.name},script=no,downscript=no{nic.tap_options}")
    return ["-device", f"pcie-root-port,id=port{nic.number},chassis={nic.number}",
            "-netdev", backend,
            "-device", f"{nic.device},netdev={nic.name},bus=port{nic.number},romfile="]


class Guest:
    def __init__(self, folder, package):
        self._agent_path = str(folder / "agent")
        self._agent = None
        self.qemu = subprocess.Popen([
            "qemu-system-x86_64", "-nodefaults", "-display", "none", "-accel", "tcg",
            "-machine", "q35,kernel-irqchip=split", "-cpu", "max", "-smp", "3", "-m", "2G",
            "-device", "intel-iommu,intremap=on",
            "-kernel", IMAGE / "vmlinuz", "-initrd", IMAGE / "initrd.img",
            "-append", "root=/dev/vda rw console=ttyS0 intel_iommu=on isolcpus=1,2 mitigations=off",
            "-serial", f"file:{IMAGE / 'console'}",
            "-drive", f"file={IMAGE / 'disk'},format=raw,if=virtio,snapshot=on",
            "-chardev", f"socket,id=agent,path={self._agent_path},server=on,wait=off",
            "-device", "virtio-serial",
            "-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0",
            *(flag for nic in [*NICS, SPARE] for flag in nic_flags(nic))])
        try:
            self._await_boot()
            for nic in NICS:
                subprocess.run(["ip", "-batch", "-"], check=True, text=True, input=(
                    f"address add {nic.gateway}/24 dev {nic.name}\nlink set {nic.name} up\n"))
            self.run("cat >/root/shrike.deb", given=package.read_bytes())
        except BaseException:
            self.close()
            raise

    def close(self):
        self.qemu.kill()
        self.qemu.wait()

    def _ask(self, command, **arguments):
        self._agent.write(json.dumps({"execute": command, "arguments": arguments}) + "\n")
        self._agent.flush()
        return json.loads(self._agent.readline())["return"]

    def _agent_answers(self):
        assert self.qemu.poll() is None, "QEMU has ended"
        connection = socket.socket(socket.AF_UNIX)
        try:
            if self._agent is not None:
                self._agent.close()
            connection.settimeout(3)
            connection.connect(self._agent_path)
            self._agent = connection.makefile("rw")
            token = time.monotonic_ns() % 2**31
            is_fresh = self._ask("guest-sync", id=token) == token
            connection.settimeout(PATIENCE)
            return is_fresh
        except (OSError, ValueError, KeyError):
            return False
        finally:
            connection.close()

    def _await_boot(self):
        wait_until(self._agent_answers)
        self.run("timeout 150 systemctl is-system-running --wait")

    def attempt(self, script, given=b""):
        """The exit status, and all that it printed."""
        pid = self._ask("guest-exec", path="/bin/bash", arg=["-lec", f"exec 2>&1; {script}"], **{
            "input-data": base64.b64encode(given or b"\n").decode(), "capture-output": True})["pid"]
        status = {}
        wait_until(lambda: status.update(self._ask("guest-exec-status", pid=pid))
                   or status["exited"])
        return status.get("exitcode"), base64.b64decode(status.get("out-data", "")).decode()

    def run(self, script, given=b""):
        status, output = self.attempt(script, given)
        assert status == 0, output + self.attempt("journalctl -n 30 -u 'shrike*'")[1]
        return output.strip()

    def reboot(self):
        def boots():
            return (IMAGE / "console").read_text(errors="replace").count("Linux version")

        before = boots()
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1s systemctl reboot")
        wait_until(lambda: boots() > before)
        self._await_boot()

    def driver(self, nic):
        return self.run(f"basename $(readlink /sys/bus/pci/devices/{nic.pci}/driver)")
