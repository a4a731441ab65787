"""`lockstep doctor`. Three tests load PyTorch; the others give it a stub that fails in one way."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from e2e.product import LOCKSTEP, free_port
from shim.harness import (
    BUILD,
    GPULESS,
    REPO,
    build_setting,
    is_running,
    rig_libraries,
    unanswered_port,
    wait_for,
)

ASPECTS = ["calls", "shapes", "Python lines", "keys", "completion"]
PAUSE = """
import os, pathlib, signal, sys
scratch_files = sys.argv[0], os.environ["LOCKSTEP_COLLECTOR"].removeprefix("ipc://")
pathlib.Path(f"pid.{os.getpid()}").write_text("\\n".join(scratch_files))
signal.pause()
"""

pytestmark = pytest.mark.skipif(
    bool(build_setting("LOCKSTEP_SANITIZE")), reason="Python is not instrumented"
)


def rows(doctor):
    cells = [re.split("  +", line) for line in doctor.stdout.splitlines()]
    return {name: rest for name, *rest in cells if name and rest}


def problems(doctor):
    return re.findall(r"^problem: .*(?:\n  .*)*", doctor.stdout, re.M)


def compile_c(source, output, *options):
    subprocess.run(["cc", "-xc", "-", "-o", output, *options], input=source, text=True, check=True)
    return output


@pytest.fixture
def stub_torch(tmp_path):
    """Writes a torch package, and returns the variables that put it first."""

    def write(package="", distributed=""):
        folder = tmp_path / "stub/torch"
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text(package)
        (folder / "distributed.py").write_text(distributed)
        return {"PYTHONPATH": folder.parent}

    return write


@pytest.fixture
def native_job(tmp_path):
    source = "int ncclCommInitRank(); int main() { return ncclCommInitRank(); }"
    options = ["-g", f"-L{rig_libraries()}", "-l:libnccl.so.2", f"-Wl,-rpath,{rig_libraries()}"]
    return compile_c(source, tmp_path / "job", *options)


def test_a_sound_copy_sees_everything_and_leaves_the_job_unrun(start, tmp_path):
    for file in "bin/lockstep", "bin/lockstep-sender", "lib/liblockstep.so":
        (tmp_path / "a copy" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / file, tmp_path / "a copy" / file)
    (tmp_path / "train.py").write_text("open('trained', 'w')")
    job = [GPULESS, REPO / ".venv/bin/torchrun", "--nproc-per-node=2", "train.py"]
    with unanswered_port() as port:
        as_a_task = {"RANK": 5, "WORLD_SIZE": 8, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        doctor = start("a copy/bin/lockstep", "doctor", "--", *job, **as_a_task).finish()

    found = rows(doctor)
    assert [found[aspect] for aspect in ASPECTS] == [["yes", "yes"]] * len(ASPECTS)
    assert found["Python"][0] == sys.version.split()[0]
    assert Path(found["PyTorch"][1]).samefile(Path(importlib.util.find_spec("torch").origin).parent)
    assert found["NCCL"][1].startswith(rig_libraries())
    assert not re.search("note: (?!`lockstep attach`)", doctor.stdout)
    assert found["Attach"] in (["yes", "stacks, and PyTorch's calls"], ["no"])
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"a copy", "train.py", "command0.out", "command0.err"}


def test_two_ranks_share_a_single_gpu(start):
    doctor = start(GPULESS, LOCKSTEP, "doctor", "--", sys.executable, GPULESS_DEVICES=1).finish()
    assert rows(doctor)["GPUs"] == ["1"]
    assert [rows(doctor)[aspect] for aspect in ASPECTS] == [["yes", "yes"]] * len(ASPECTS)
    assert "two ranks shared it" in doctor.stdout


def test_unknown_versions_and_a_preloaded_nccl(start, tmp_path):
    real = Path(importlib.util.find_spec("torch").origin).parent
    future = tmp_path / "future/torch"
    (future / "lib").mkdir(parents=True)
    for path in [*real.iterdir(), *(real / "lib").iterdir()]:
        if path.name not in ("lib", "version.py", "__pycache__"):
            (future / path.relative_to(real)).symlink_to(path)
    (future.parent / "nvidia").symlink_to(real.parent / "nvidia")
    version = re.sub("__version__ = .*", "__version__ = '9.0.0'", (real / "version.py").read_text())
    (future / "version.py").write_text(version)
    early = f"3.{sys.version_info.minor}.0rc1"
    source = f'const char* Py_GetVersion() {{ return "{early} (main, Jan 1, 00:00:00) [GCC]"; }}'
    early_python = compile_c(source, tmp_path / "early.so", "-shared")

    preload = f"LD_PRELOAD={early_python}:{rig_libraries()}/libnccl.so.2"
    command = [LOCKSTEP, "doctor", "--", sys.executable]
    # A preload cannot replace a function of the executable's own.
    is_faked = "libpython" in Path("/proc/self/maps").read_text()
    doctor = start(GPULESS, "env", preload, *command, PYTHONPATH=future.parent)
    doctor.finish(1 if is_faked else 0)

    assert rows(doctor)["calls"] == ["yes", "yes"]
    assert rows(doctor)["completion"] == ["yes", "yes"]
    assert not any("LD_PRELOAD" in problem for problem in problems(doctor))
    assert "note: PyTorch 9.0.0 is not a version that this lockstep knows" in doctor.stdout
    if is_faked:
        assert rows(doctor)["Python lines"] == ["no", "no"]
        assert f"Python {early} is not a version" in problems(doctor)[0]


def test_a_wrapper_that_preloads_nccl_ahead_of_the_shim(lockstep, stub_torch):
    variables = stub_torch(
        "__version__ = '2.8.0'\nclass cuda: is_available = lambda: False",
        "is_available = is_nccl_available = lambda: True\nis_gloo_available = lambda: False",
    )
    wrapper = f'LD_PRELOAD={rig_libraries()}/libnccl.so.2:$LD_PRELOAD exec "$@"'
    doctor = lockstep("doctor", "--", "sh", "-c", wrapper, "sh", sys.executable, **variables)
    assert "LD_PRELOAD puts NCCL ahead of lockstep" in problems(doctor.finish(1))[0]


def test_a_pytorch_with_static_nccl_and_no_gpu(lockstep, stub_torch):
    variables = stub_torch(
        "__version__ = '2.8.0'\nclass cuda: is_available = lambda: False",
        "is_available = is_nccl_available = lambda: True\nis_gloo_available = lambda: False",
    )
    doctor = lockstep("doctor", "--", sys.executable, **variables).finish(1)
    assert rows(doctor)["NCCL"] == ["static"]
    assert rows(doctor)["calls"] == ["untested"]
    (problem,) = problems(doctor)
    assert "links NCCL statically" in problem and "USE_SYSTEM_NCCL=1" in problem


@pytest.mark.parametrize(
    "package,expected",
    [
        (
            "raise ImportError('no \\x1b[2Jcuda')",
            "cannot import torch: ImportError: no \\x1b[2Jcuda",
        ),
        ("import os; os.write(2, b'\\x1b[2Jcrash\\n'); os._exit(3)", "  | \\x1b[2Jcrash"),
    ],
)
def test_a_broken_pytorch_is_quoted_as_text(lockstep, stub_torch, package, expected):
    doctor = lockstep("doctor", "--", sys.executable, **stub_torch(package)).finish(1)
    (problem,) = problems(doctor)
    assert expected in problem and "\x1b" not in doctor.stdout


@pytest.mark.parametrize("interrupts", [False, True])
def test_a_stuck_self_test_leaves_nothing(lockstep, stub_torch, tmp_path, interrupts):
    timeout = 100 if interrupts else 2
    doctor = lockstep("doctor", "--timeout", timeout, "--", sys.executable, **stub_torch(PAUSE))
    if interrupts:
        wait_for(lambda: sum(file.stat().st_size > 0 for file in tmp_path.glob("pid.*")) == 2)
        assert doctor.signal(signal.SIGTERM).finish(128 + signal.SIGTERM).stdout == ""
    else:
        assert "did not end in time" in problems(doctor.finish(1))[0]
    for file in tmp_path.glob("pid.*"):
        wait_for(lambda file=file: not is_running(int(file.suffix[1:])))
        assert not any(Path(path).parent.exists() for path in file.read_text().splitlines())


@pytest.mark.parametrize(
    "command",
    [
        ["env", "PATH={tools}:/usr/bin:/bin", "torchrun", "--nproc-per-node=2", "train.py"],
        ["env", "PATH={tools}:/usr/bin:/bin", "python", "-m", "torch.distributed.run"],
        ["env", "-C", "deepspeed", "{tools}/python", "train.py"],
        ["{tools}/accelerate", "launch", "train.py"],
        ["{tools}/fit", "--epochs", "3"],
    ],
)
def test_it_finds_the_python_of_a_command(lockstep, stub_torch, tmp_path, command):
    tools = tmp_path / "deepspeed"
    tools.mkdir()
    (tools / "python").symlink_to(os.path.realpath(sys.executable))
    starts = {"torchrun": f"{tools}/python", "fit": f"{tools}/python -u", "accelerate": "/bin/sh"}
    for name, interpreter in starts.items():
        (tools / name).write_text(f"#!{interpreter}\n")
        (tools / name).chmod(0o755)
    words = [word.format(tools=tools) for word in command]
    doctor = lockstep("doctor", "--", *words, **stub_torch("raise ImportError")).finish(1)
    assert rows(doctor)["Python"][1] == str(tools / "python")


@pytest.mark.parametrize(
    "command,expected",
    [
        (["sh", "train.sh"], "cannot tell which Python or NCCL program `sh train.sh` would start"),
        (["srun", "-N64", "torchrun", "train.py"], "srun starts the ranks elsewhere"),
        (["lockstep", "run", "--", "torchrun"], "give it the job's command alone"),
        (["no-such-launcher"], "no-such-launcher: no such program"),
    ],
)
def test_a_command_that_it_cannot_use(lockstep, command, expected):
    assert expected in lockstep("doctor", "--", *command, PATH="/bin").finish(2).stderr


def test_a_compiled_program(lockstep, native_job, tmp_path):
    found = rows(lockstep("doctor", "--", native_job).finish())
    assert found["NCCL"] == ["shared", f"{rig_libraries()}/libnccl.so.2"]

    subprocess.run(["strip", native_job], check=True)
    (problem,) = problems(lockstep("doctor", "--", "env", "A=1", native_job).finish(1))
    assert "Compile it with -g" in problem

    # NCCL's own variables give a static copy away, and the real library has this one.
    (nccl,) = (REPO / ".venv").glob("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2")
    subprocess.run(["grep", "-qF", "NCCL_SOCKET_NTHREADS", nccl], check=True)
    source = '#include <stdlib.h>\nint main() { return !getenv("NCCL_SOCKET_NTHREADS"); }'
    static = compile_c(source, tmp_path / "static", "-s")
    (problem,) = problems(lockstep("doctor", "--", static).finish(1))
    assert "links NCCL statically, so nothing is recorded" in problem


def test_the_collector_and_its_key(lockstep, native_job):
    def ask(address, *options, **variables):
        return lockstep("doctor", "--collector", address, *options, "--", native_job, **variables)

    address = f"tcp://127.0.0.1:{free_port()}"
    lockstep("collect", "--listen", address).await_output("collecting on")
    with unanswered_port() as port:
        absent = ask(f"tcp://127.0.0.1:{port}")
        assert rows(ask(address).finish())["Collector"] == ["answers", address]
        for refused in ask(address, LOCKSTEP_KEY="a7" * 32), ask(address, "--insecure"):
            assert "what `lockstep key` prints" in problems(refused.finish(1))[0]
        assert "is not a key" in problems(ask(address, LOCKSTEP_KEY="x").finish(1))[0]
        assert "No collector answers" in problems(absent.finish(1))[0]
    by_variable = lockstep("doctor", "--", native_job, LOCKSTEP_COLLECTOR=address).finish()
    assert rows(by_variable)["Collector"] == ["answers", address]
