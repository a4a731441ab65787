"""Sandboxes in which a user without root sees neither the checkout nor the build folder."""

import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from e2e.product import ABORTED, free_port
from e2e.test_torchrun import HEADLINE
from shim.harness import BUILD, PATIENCE_S, REPO

VENV = Path(sys.prefix).resolve()
PACKAGES = Path(sysconfig.get_path("purelib")).resolve()
# Starts the job without lockstep, and attaches until it hangs. It ends with the sandbox.
ATTACH = """
import subprocess, sys, time
job = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
while job.poll() is None:
    attach = subprocess.run([sys.argv[1], "attach", str(job.pid)], capture_output=True, text=True)
    if attach.returncode == 1 and "all_reduce" in attach.stdout:
        print(attach.stdout)
        sys.exit()
    time.sleep(1)
sys.exit("the job ended")
"""


@dataclass
class Host:
    sandbox: list
    python: Path
    home: Path

    def run(self, *words, status=0, **variables):
        environment = {"HOME": self.home, "USER": "someone", "PATH": "/usr/bin:/bin", **variables}
        command = [*self.sandbox, "--bind", self.home, self.home, "--chdir", self.home]
        command += ["--unshare-user", "--uid", "1000", "--unshare-pid", "--proc", "/proc"]
        command += ["--die-with-parent", "--clearenv"]
        for name, value in environment.items():
            command += ["--setenv", name, value]
        done = subprocess.run(
            [*command, *words], capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert done.returncode == status, done.stderr
        return done

    def assert_finds_the_lost_key(self, prefix):
        """With `run`, with `analyze` on its trace, and with `attach`."""
        lockstep = prefix / "bin/lockstep"
        job = [self.python, "-m", "torch.distributed.run", "--nproc-per-node=3"]
        job += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        job += [prefix / "share/doc/lockstep/train.py"]
        words = [lockstep, "run", "--trace-dir", "trace", "--on-fault", "abort", "--", *job]
        run = self.run(*words, status=ABORTED, PYTHONPATH=PACKAGES, GLOO_SOCKET_IFNAME="lo")
        assert HEADLINE in run.stderr
        assert HEADLINE in self.run(lockstep, "analyze", "trace", status=1).stdout
        attach = [self.python, "-c", ATTACH, lockstep, *job]
        report = self.run(*attach, PYTHONPATH=PACKAGES, GLOO_SOCKET_IFNAME="lo").stdout
        assert "lockstep: error: rank 1 " in report and "train.py:" in report


def this_host(tools, home):
    sandbox = [tools / "bin/bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/tmp"]
    sandbox += ["--tmpfs", BUILD, "--tmpfs", REPO, "--ro-bind", VENV, VENV]
    return Host(sandbox, VENV / "bin/python", home)


def old_host(tools, home):
    """glibc 2.28 and Python, with no compiler and none of the libraries that lockstep uses."""
    mounts = {
        "/lib64": tools / "x86_64-conda-linux-gnu/sysroot/lib64",
        "/usr/lib64/libgcc_s.so.1": tools / "lib/libgcc_s.so.1",
        "/usr/share/terminfo": "/lib/terminfo",
        "/etc/hosts": "/etc/hosts",
        "/sys": "/sys",
        tools: tools,
        PACKAGES: PACKAGES,
    }
    sandbox = [tools / "bin/bwrap", "--dev", "/dev", "--tmpfs", "/tmp"]
    for inside, outside in mounts.items():
        sandbox += ["--ro-bind", outside, inside]
    return Host(sandbox, tools / "bin/python", home)
