"""The machine, the environment and the time within which the checks run."""

import json
import os
import secrets
import shutil
import socket
import sys
import time
from pathlib import Path

from gpu import processes

# The checkout or the kit, which have the same layout.
ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD_DIR", ROOT / "build")).resolve()
LOCKSTEP = BUILD / "bin/lockstep"
PROBES = BUILD / "bin/probes"
PROGRAMS = ROOT / "tests/gpu/programs"

SURVEY_S = 150
TOOL_S = 8
# After a job's own limit: stacks, its end, two reports and the archive.
RESERVE_S = 60
LEAST_S = 10
# A surrounding job's variables would make lockstep report to that job's collector.
FOREIGN = ("LOCKSTEP_", "MASTER_", "GROUP_", "SLURM_", "OMPI_", "PMI_", "RANK", "WORLD_SIZE")
# Other variables stay out of the archive, since they may hold secrets.
RELEVANT = ("CUDA", "GPULESS", "JAX", "LD_", "NCCL", "NVIDIA", "PATH", "PYT", "TORCH", "XLA")


class OutOfTime(Exception):
    """The part's time has run out, which is no fault of the check."""


class Unusable(Exception):
    """No check can run on this machine."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launched(ranks, *command):
    return [sys.executable, PROGRAMS / "launch.py", ranks, free_port(), *command]


def ahead_of(variable, *folders):
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def last_line(log):
    return "".join(processes.read(log).strip().splitlines()[-1:])


class Runner:
    def __init__(self, patience):
        self.patience = patience
        self.deadline = 0.0
        self.machine = {}
        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)},
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
            "LOCKSTEP_KEY": secrets.token_hex(32),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "PYTHONUNBUFFERED": "1",
            "NCCL_DEBUG": "INFO",
            "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,ENV,NET,COLL",
            "NCCL_DEBUG_FILE": "nccl.%p.log",
        }

    @property
    def is_stand_in(self):
        return "stand-in" in self.machine["device"]

    def nccl_search_path(self):
        """Lets a program that does not import PyTorch find PyTorch's NCCL."""
        return {"LD_LIBRARY_PATH": ahead_of("LD_LIBRARY_PATH", self.machine["nccl_folder"])}

    def has_time(self):
        return self.deadline - time.monotonic() >= RESERVE_S + LEAST_S

    def run_job(self, command, folder, seconds, shares_gpu=True, **variables):
        """Gives the exit status, or None for a job that outlived `seconds`."""
        if not self.has_time():
            raise OutOfTime
        if shares_gpu:
            startup = ROOT / "tests/gpu/startup", ROOT / "viewer/doctor"
            variables["PYTHONPATH"] = ahead_of("PYTHONPATH", *startup)
        folder.mkdir(parents=True, exist_ok=True)
        wanted = seconds * self.patience
        allowed = min(wanted, self.deadline - time.monotonic() - RESERVE_S)
        log, variables = folder / "output.txt", {**self.variables, **variables}
        status = processes.execute(command, log, variables, allowed, explain_hang=True)
        if status is None and allowed < wanted:
            raise OutOfTime
        return status

    def run_tool(self, command, log):
        return processes.execute(command, log, self.variables, TOOL_S * self.patience)

    def describe_machine(self, folder):
        folder.mkdir()
        shown = sorted(item for item in os.environ.items() if item[0].startswith(RELEVANT))
        (folder / "environment.txt").write_text("".join(f"{k}={v}\n" for k, v in shown))
        if (ROOT / "kit.json").exists():
            shutil.copy(ROOT / "kit.json", folder)
        if shutil.which("nvidia-smi"):
            self.run_tool(["nvidia-smi", "-q"], folder / "nvidia-smi.txt")
        if self.run_tool([LOCKSTEP, "--version"], folder / "version.txt") != 0:
            raise Unusable(f"{LOCKSTEP} does not start: {last_line(folder / 'version.txt')}")
        if not self.machine:
            survey = [sys.executable, PROGRAMS / "survey.py"]
            if self.run_job(survey, folder, SURVEY_S) != 0:
                raise Unusable(
                    f"{sys.executable} needs a PyTorch with a shared NCCL, and a GPU: "
                    + last_line(folder / "output.txt")
                )
            self.machine = json.loads((folder / "machine.json").read_text())
        (folder / "machine.json").write_text(json.dumps(self.machine, indent=1))
