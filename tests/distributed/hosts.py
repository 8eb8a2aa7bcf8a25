"""Test hosts in network namespaces, joined by a switch that is in one too. Nothing else can be reached from them."""

import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


def can_make_hosts():
    if not shutil.which("ip") or os.geteuid() != 0:
        return False
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


class Network:
    def __init__(self, count, cleanup):
        """`cleanup` is an ExitStack."""
        self._cleanup = cleanup
        self._switch, *self._names = (f"headrace-{secrets.token_hex(4)}" for _ in range(count + 1))
        self.addresses = [f"192.0.2.{host + 1}" for host in range(count)]  # reserved for examples
        for name in (self._switch, *self._names):
            ip("netns", "add", name)
            cleanup.callback(ip, "netns", "delete", name)
        ip("-n", self._switch, "link", "add", "switch", "up", "type", "bridge")
        for host, name in enumerate(self._names):
            ip("-n", self._switch, "link", "add", f"port{host}", "up", "type", "veth", "peer", "eth0", "netns", name)
            ip("-n", name, "address", "add", f"{self.addresses[host]}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                ip("-n", name, "link", "set", device, "up")
            self.plug(host)

    def on(self, host, command):
        return ["ip", "netns", "exec", self._names[host], *command]

    def contained(self, host, command):
        """With processes and shared memory of its own too, all of which go when the command is killed."""
        apart = ["unshare", "--pid", "--ipc", "--fork", "--kill-child", "--mount-proc"]
        return self.on(host, [*apart, "sh", "-c", 'mount -t tmpfs none /dev/shm && "$@"; exit', "-", *command])

    def name_hosts(self, hosts_by_name):
        """These become the only names that resolve. After the first call, running processes see the change."""
        lines = [f"{self.addresses[host]} {name}\n" for name, host in hosts_by_name.items()]
        for folder in (Path("/etc/netns", name) for name in self._names):
            if not folder.exists():
                folder.mkdir(parents=True)
                self._cleanup.callback(shutil.rmtree, folder)
                (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
            (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))

    def plug(self, host):
        ip("-n", self._switch, "link", "set", f"port{host}", "master", "switch")

    def cut(self, host):
        """Its packets vanish, and nobody is told."""
        ip("-n", self._switch, "link", "set", f"port{host}", "nomaster")

    def sent(self, host):
        return self._bytes(host, "tx")

    def received(self, host):
        return self._bytes(host, "rx")

    def _bytes(self, host, direction):
        [link] = json.loads(ip("-n", self._names[host], "-json", "-stats", "link", "show", "eth0"))
        return link["stats64"][direction]["bytes"]
