from __future__ import annotations

import functools
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from shim.harness import PROGRAMS, Job, Start, build_setting, rig_libraries

LIBRARIES = {"future_python", "omits_empty_messages", "other_nccl", "other_preload", "plugin"}
WITHOUT_NCCL = {"future_python", "lookups", "omits_empty_messages", "other_nccl", "other_preload"}


@pytest.fixture(scope="session")
def built(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """Compiles a C program against the GPU stand-in, by default with the build's sanitizers."""

    @functools.cache
    def build(name: str, sanitizers: str = build_setting("LOCKSTEP_SANITIZE")) -> Path:
        folder = tmp_path_factory.mktemp("programs")
        output = folder / (f"lib{name}.so" if name in LIBRARIES else name)
        command = ["cc", "-g", "-D_GNU_SOURCE", "-pthread", str(PROGRAMS / f"{name}.c")]
        command += ["-o", str(output), "-isystem", build_setting("LOCKSTEP_NVIDIA_INCLUDE"), "-ldl"]
        if name in LIBRARIES:
            command += ["-shared", "-fPIC"]
        if name not in WITHOUT_NCCL:
            command += [f"-L{rig_libraries()}", "-l:libnccl.so.2", "-l:libcudart.so.13"]
            command += ["-l:libcuda.so.1"]
            command += [f"-Wl,-rpath-link,{rig_libraries()}"]
        if sanitizers:
            command += [f"-fsanitize={sanitizers}"]
        subprocess.run(command, check=True)
        return output

    return build


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    """Starts a command under the shim. What a failed test leaves running is killed."""
    jobs: list[Job] = []

    def start_job(*command: object, trace: Path | None = None, **settings: object) -> Job:
        jobs.append(Job(command, trace or tmp_path / f"trace{len(jobs)}", **settings))
        return jobs[-1]

    yield start_job
    for job in jobs:
        if job.process.returncode is None:
            job.kill()


@pytest.fixture
def start_c(start: Start, built: Callable[[str], Path]) -> Start:
    libraries = rig_libraries()

    def start_program(name: str, *arguments: object, **settings: object) -> Job:
        return start(built(name), *arguments, **{"LD_LIBRARY_PATH": libraries, **settings})

    return start_program
