"""Runs a job under lockstep where nothing of this machine can get into its trace."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from golden.recordings import FOLDER, store
from jobs.answers import RUN_OPTIONS, Case
from shim.harness import BUILD, GPULESS, KEY, REPO, rig_libraries

TIME_LIMIT_S = 180
TIMED_OUT = 124
MASTER_PORT = 29500

# The job ends with its namespace, which ends with the process that records it.
NAMESPACES = ["setpriv", "--pdeathsig", "KILL", "unshare", "--map-root-user", "--mount", "--uts"]
NAMESPACES += ["--net", "--pid", "--mount-proc", "--kill-child"]
PRIVATE_FOLDERS = {REPO, BUILD, Path(sys.prefix).resolve(), Path(sys.base_prefix), Path.home()}


class RecordingFailed(Exception):
    pass


def record(case: Case) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        status = _run(case, scratch)
        trace = {path.name: path.read_bytes() for path in scratch.glob("run/trace/*.lockstep")}
        if not trace:
            raise RecordingFailed(f"no trace was made:\n{(scratch / 'output').read_text()}")
    for folder in PRIVATE_FOLDERS:
        path = re.escape(os.fsencode(f"{folder}/")) + rb"[!-~]*"
        if found := re.search(path, b"".join(trace.values())):
            raise RecordingFailed(f"the trace names {found[0].decode()}, so it was not stored")
    store(case, trace, status)


def _run(case: Case, scratch: Path) -> int:
    jobs = case.script.parents[1]
    inside = dataclasses.replace(case, script="/opt/jobs" / case.script.relative_to(jobs))
    command = [*NAMESPACES, FOLDER / "isolate", sys.base_prefix, sys.prefix, jobs, BUILD]
    command += ["/opt/lockstep/bin/lockstep", "run", "--trace-dir", "trace", *RUN_OPTIONS, "--"]
    if case.backend == "nccl":
        _copy_stand_in(scratch / "opt/gpuless")
        command += [GPULESS, "--build-dir", "/opt/gpuless"]
    command += inside.command("/opt/venv/bin/python", MASTER_PORT)
    environment = {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/opt/run",
        "TMPDIR": "/opt/run",
        "LD_LIBRARY_PATH": "/opt/python/lib",
        "LOCKSTEP_KEY": KEY,
        "OMP_NUM_THREADS": "1",
        "CASE_BACKEND": case.backend,
    }
    with (scratch / "output").open("wb") as output:
        try:
            return subprocess.run(
                command,
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                timeout=TIME_LIMIT_S,
            ).returncode
        except subprocess.TimeoutExpired:
            return TIMED_OUT


def _copy_stand_in(folder: Path) -> None:
    """Without its debug information, whose source paths would be in the sampled stacks."""
    libraries = Path(rig_libraries())
    shutil.copytree(libraries, folder / "lib")
    shutil.copy(libraries.parent / "stamp", folder)
    subprocess.run(["strip", "--strip-debug", *(folder / "lib").iterdir()], check=True)
