"""Cgroups and mounts of the tests' own. A test skips where they cannot be made."""

import contextlib
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from shim.harness import wait_for


@contextlib.contextmanager
def cgroup(controller, version_1, version_2):
    """A child of our own cgroup, so that its limits hold as well, with these files set."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    parent = f"{controller}/{own[controller]}" if controller in own else own.get("", "")
    folder = Path("/sys/fs/cgroup", parent, f"lockstep-{uuid.uuid4().hex}")

    def is_removed():
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()

    try:
        try:
            folder.mkdir()
            for name, value in (version_1 if controller in own else version_2).items():
                os.close(os.open(folder / name, os.O_WRONLY))  # A plain folder has no such file.
                (folder / name).write_text(str(value))
        except OSError as error:
            pytest.skip(f"cannot make a {controller} cgroup: {error}")
        yield folder
    finally:
        wait_for(is_removed)


def memory_limit(size):
    first = {"memory.limit_in_bytes": size, "memory.swappiness": 0}
    return cgroup("memory", first, {"memory.max": size, "memory.swap.max": 0})


def cpu_quota(percent):
    return cgroup("cpu", {"cpu.cfs_quota_us": 1000 * percent}, {"cpu.max": 1000 * percent})


@contextlib.contextmanager
def small_disk(folder):
    """An ext4 of 4 MB, in a mount namespace. Gives the words that run a command in there."""
    (folder / "disk").mkdir()
    script = "mkfs.ext4 -q image 4M >&2 && mount -o loop image disk && echo mounted && exec cat"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", script], cwd=folder, **pipes
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"cannot mount a disk: {holder.stderr.read().decode()}")
        yield ["nsenter", f"--target={holder.pid}", "--mount", f"--wdns={folder}"]


@contextlib.contextmanager
def frozen(inside):
    subprocess.run([*inside, "fsfreeze", "--freeze", "disk"], check=True)
    try:
        yield
    finally:
        subprocess.run([*inside, "fsfreeze", "--unfreeze", "disk"], check=True)
