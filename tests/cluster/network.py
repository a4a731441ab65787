"""Hosts in network namespaces of their own, each with its own name and home, on one bridge."""

import contextlib
import os
import subprocess

import pytest


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


class Host:
    def __init__(self, number, prefix, folder):
        self.name = f"node{number}"
        self.address = f"10.77.0.{number + 1}"
        self.namespace = f"{prefix}-{number}"
        self.switch = f"{prefix}-switch"
        self.folder = folder / self.name
        self.hosts_file = folder / "hosts"

    def command(self, *words):
        setup = 'hostname "$1" && mount --bind "$2" /etc/hosts && cd "$3" && export HOME="$3"'
        shell = ["sh", "-c", f'{setup} && shift 3 && exec "$@"', "sh"]
        enter = ["ip", "netns", "exec", self.namespace, "unshare", "--uts"]
        return [*enter, *shell, self.name, self.hosts_file, self.folder, *words]

    def plug(self, state):
        ip("-n", self.switch, "link", "set", self.name, state)

    def create(self):
        self.folder.mkdir()
        ip("netns", "add", self.namespace)
        cable = ["type", "veth", "peer", "name", "eth0", "netns", self.namespace]
        ip("-n", self.switch, "link", "add", self.name, *cable)
        ip("-n", self.switch, "link", "set", self.name, "master", "bridge0", "up")
        ip("-n", self.namespace, "address", "add", f"{self.address}/24", "dev", "eth0")
        for link in "eth0", "lo":
            ip("-n", self.namespace, "link", "set", link, "up")


@contextlib.contextmanager
def network(count, folder):
    prefix = f"lockstep{os.getpid()}"
    hosts = [Host(number, prefix, folder) for number in range(count)]
    names = "".join(f"{host.address} {host.name}\n" for host in hosts)
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
    switch = hosts[0].switch
    try:
        ip("netns", "add", switch)
    except subprocess.CalledProcessError as error:
        pytest.skip(f"cannot make a network namespace: {error.stderr.decode()}")
    try:
        ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        for host in hosts:
            host.create()
        yield hosts
    finally:
        for namespace in switch, *(host.namespace for host in hosts):
            subprocess.run(["ip", "netns", "delete", namespace], capture_output=True)
