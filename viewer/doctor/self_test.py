"""Two ranks that make known calls on each backend, and write down what they run on.

It runs on the user's Python, which may be older than any that lockstep supports.
"""

from __future__ import annotations

import ctypes
import json
import os
import platform
import runpy
import signal
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
RANKS = 2
# self_test.cc looks for these in the trace.
SHAPE = (2, 3)
KEYS = ("first", "second")


def tell(**facts: object) -> None:
    """Appends, so that what was learnt before a crash is kept."""
    with (FOLDER / "facts").open("a") as file:
        file.write(json.dumps(facts) + "\n")


def loaded(library: str) -> str:
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        path = line.split(maxsplit=5)[-1]
        if os.path.basename(path).startswith(library):
            return path
    return ""


def nccl_version(library: str) -> str:
    code = ctypes.c_int()
    ctypes.CDLL(library).ncclGetVersion(ctypes.byref(code))
    major, rest = divmod(code.value, 10000 if code.value >= 10000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def admits_several_processes() -> bool:
    """Whether the first GPU is in the default compute mode, and not an exclusive one."""
    compute_mode_attribute, default_mode = 20, 0
    mode = ctypes.c_int(-1)
    ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute(ctypes.byref(mode), compute_mode_attribute, 0)
    return mode.value == default_mode


def make_calls(backend: str, rank: int, ranks: int) -> None:
    import torch
    import torch.distributed as dist

    device = "cpu"
    if backend == "nccl":
        device = f"cuda:{rank % torch.cuda.device_count()}"
        torch.cuda.set_device(device)
    store = (FOLDER / f"{backend}.store").as_uri()
    dist.init_process_group(backend, init_method=store, rank=rank, world_size=ranks)
    for key in KEYS:
        values = torch.ones(SHAPE).to(device)
        dist.all_reduce(values)
        if values.tolist()[0][0] != ranks:
            raise RuntimeError(f"the {key} all_reduce on {backend} gave a wrong sum")
    dist.destroy_process_group()


def run_rank(rank: int) -> None:
    try:
        import torch
        import torch.distributed as dist
    except Exception as error:
        tell(import_error=f"{type(error).__name__}: {error}")
        return
    has_gloo = dist.is_available() and dist.is_gloo_available()
    has_nccl = dist.is_available() and dist.is_nccl_available()
    library = loaded("libnccl.so")
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    shares_gpu = has_nccl and gpus == 1 and admits_several_processes()
    tell(
        torch_version=torch.__version__,
        torch_path=os.path.dirname(torch.__file__),
        has_gloo=has_gloo,
        has_nccl=has_nccl,
        nccl_path=library,
        nccl_version=nccl_version(library) if library else "",
        gpus=gpus,
        shares_gpu=shares_gpu,
    )
    if shares_gpu:
        os.environ.update(runpy.run_path(str(FOLDER / "one_gpu.py"))["variables"](str(rank)))
    nccl_ranks = RANKS if shares_gpu else min(RANKS, gpus) * has_nccl
    for backend, ranks in ("gloo", RANKS * has_gloo), ("nccl", nccl_ranks):
        if rank < ranks:
            make_calls(backend, rank, ranks)
            tell(**{f"{backend}_calls": ranks * len(KEYS)})


def setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def launch() -> int:
    off = ("0", "false", "off", "no")
    tell(
        python_version=platform.python_version(),
        python_path=sys.executable,
        has_shim=bool(loaded("liblockstep.so")),
        preload=os.environ.get("LD_PRELOAD", ""),
        disabled=setting("LOCKSTEP_DISABLE") in ("1", "true", "on", "yes"),
        labels_off=setting("LOCKSTEP_LABELS") in off,
        completion_off=setting("LOCKSTEP_COMPLETION") in off,
    )
    shared = dict(os.environ, GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    workers = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank)],
            env=dict(shared, RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS)),
        )
        for rank in range(RANKS)
    ]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        return int(any(os.wait()[1] for _ in workers))
    finally:
        # Whichever fails first leaves the other waiting.
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    if sys.argv[1:]:
        run_rank(int(sys.argv[1]))
    else:
        sys.exit(launch())
