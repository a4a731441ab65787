"""Every way of reaching NCCL, and what the shim adds to a process's symbols."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from shim.harness import (
    PROGRAMS,
    REPO,
    SHIM,
    Start,
    build_setting,
    fields,
    output_of,
    rig_libraries,
)

Built = Callable[[str], Path]

# They are local, or only ask.
NEED_NO_RECORD = re.compile(
    r"nccl(Get\w+|Mem\w+|Param\w+|RedOp\w+|ResetDebugInit|SetEncryption|WinGetUserPtr"
    r"|Comm(Count|CuDevice|UserRank|Register|Deregister|WindowDeregister|MemStats))"
)


def exported(library: Path) -> set[str]:
    return set(output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split())


def real_nccl() -> Path:
    found = sorted(Path(sys.prefix).glob("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2"))
    if not found:
        pytest.skip("this Python has no nvidia-nccl package")
    return found[0]


def test_every_function_of_nccl_h_is_hooked_or_needs_no_record() -> None:
    header = Path(build_setting("LOCKSTEP_NVIDIA_INCLUDE"), "nccl.h").read_text()
    declared = set(re.findall(r"^ncclResult_t\s+(nccl\w+)\(", header, re.M))
    assert "ncclAllReduce" in declared
    assert [name for name in declared - exported(SHIM) if not NEED_NO_RECORD.fullmatch(name)] == []


def test_every_nccl_hook_is_a_function_of_the_real_library() -> None:
    assert {name for name in exported(SHIM) if "nccl" in name[:5]} <= exported(real_nccl())


def test_every_runtime_hook_is_a_function_of_the_real_library() -> None:
    (runtime,) = real_nccl().parents[2].glob("*/lib/libcudart.so.*")
    functions = {name.partition("@")[0] for name in exported(runtime)}
    assert {name for name in exported(SHIM) if name.startswith("cuda")} <= functions


def test_only_hooks_are_exported_and_nothing_of_the_jobs_is_linked() -> None:
    hooks = re.compile(r"nccl|_ZN4c10d|_ZN5torch8autograd6Engine")
    others = {name for name in exported(SHIM) if not hooks.match(name)}
    of_glibc = {"dlclose", "dlsym", "kill", "killpg", "raise", "setenv", "_exit"}
    listing = (REPO / "interpose/cuda/entry_points.h").read_text()
    of_cuda = re.findall(r"^  X\((cu\w+),", listing, re.M)
    of_mpi = {"MPI_Init", "MPI_Init_thread"}
    assert others == {"__asan_default_options", "cudaGetErrorString", *of_glibc, *of_cuda, *of_mpi}
    needed = re.findall(r"\(NEEDED\).*\[(.*?)\.so", output_of("readelf", "-d", SHIM))
    system = re.compile(r"lib(c|m|dl|pthread|gcc_s|\w+san)|ld-linux.*")
    assert "libgcc_s" in needed
    assert [name for name in needed if not system.fullmatch(name)] == []


def test_the_real_nccl_answers_the_same(start_c: Start) -> None:
    def answers(**settings: object) -> tuple[str, str]:
        job = start_c("lookups", "results", real_nccl(), LD_LIBRARY_PATH=None, **settings).finish()
        assert job.trace.exists() == (not settings)
        return job.stdout, job.stderr

    alone = answers(LD_PRELOAD=None)
    assert "ncclGroupEnd 5\n" in alone[0] and "ncclAllReduce 4\n" in alone[0]
    assert answers() == alone
    assert answers(LOCKSTEP_DISABLE=1) == alone


@pytest.mark.parametrize("disabled", [0, 1])
def test_each_call_returns_to_its_own_copy(start_c: Start, built: Built, disabled: int) -> None:
    job = start_c("lookups", "two_copies", built("other_nccl"), LOCKSTEP_DISABLE=disabled).finish()
    recorded = [fields(rank.calls, "operation", "group", "count") for rank in job.ranks()]
    assert recorded == ([] if disabled else [[("broadcast", 1, 1), ("broadcast", 2, 77)]])
    if not disabled:
        assert job.rank().all("abandon") == [{"sequence": "2", "reason": "FAILED"}]


def test_each_library_keeps_its_own_cuda_runtime(start_c: Start, tmp_path: Path) -> None:
    libraries = [tmp_path / f"uses{major}.so" for major in (12, 13)]
    for library in libraries:
        output_of(
            *("cc", "-shared", "-fPIC", PROGRAMS / "own_runtime.c", "-o", library),
            *("-isystem", build_setting("LOCKSTEP_NVIDIA_INCLUDE"), f"-L{rig_libraries()}"),
            f"-l:libcudart.so.{library.stem[-2:]}",
        )
    assert start_c("lookups", "two_runtimes", *libraries).finish().stdout == "own 4, unloaded 1\n"


def test_a_plugin_under_rtld_local_keeps_its_scope(start_c: Start, built: Built) -> None:
    rank = start_c("lookups", "plugin", built("plugin")).finish().rank()
    assert fields(rank.calls, "operation") == [("all_reduce",)]
    assert rank.all("finished") == [1]


def test_a_library_in_an_unloaded_ones_place_has_its_own_sites(
    start_c: Start, tmp_path: Path
) -> None:
    # Their return addresses are equal, and their frames are not.
    source = "int call(int (*f)(void)) { volatile char a[N]; a[0] = 0; return f() + a[0]; }"
    sizes = [256, 256, 3072, 512]
    libraries = [str(tmp_path / f"lib{size}.so") for size in sizes]
    for size, library in zip(sizes, libraries):
        command = ["cc", "-O1", "-shared", "-fPIC", f"-DN={size}", "-xc", "-", "-o", library]
        subprocess.run(command, input=source.encode(), check=True)
    job = start_c("reloads", "in_turn", *libraries).finish()
    assert len(set(job.stdout.split())) < len(set(sizes))
    stacks = [call["stack"]["frames"] for call in job.rank().calls]
    modules = [
        frame["module"] for stack in stacks for frame in stack if frame["function"] == "call"
    ]
    assert modules == [library for library in libraries for _ in range(3)]
    assert all(any(frame["function"] == "main" for frame in stack) for stack in stacks)


@pytest.mark.parametrize("by_handle", [None, 1])
@pytest.mark.parametrize("shim_first", [True, False])
def test_another_nccl_preload_keeps_its_turn(
    start_c: Start, built: Built, shim_first: bool, by_handle: int | None
) -> None:
    preloads = [str(SHIM), str(built("other_preload"))][:: 1 if shim_first else -1]
    job = start_c("workloads", "steps", 2, LD_PRELOAD=":".join(preloads), BY_HANDLE=by_handle)
    assert job.finish(7).stdout == "other preload\nother preload\nsum 1\n"
    assert len(job.rank().calls) == 2


@pytest.mark.skipif(bool(build_setting("LOCKSTEP_SANITIZE")), reason="Python is not instrumented")
def test_ctypes(start: Start) -> None:
    program = Path(__file__).parent / "programs/ctypes_caller.py"
    rank = start(sys.executable, program, LD_LIBRARY_PATH=rig_libraries()).finish().rank()
    assert fields(rank.calls, "operation", "labels") == [
        ("all_reduce", {"name": "weights"}),
        ("all_reduce", {"name": "biases"}),
    ]
    assert rank.all("finished") == [1, 2]
