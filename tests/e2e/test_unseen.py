"""A job that uses a library whose collectives lockstep cannot see is told so."""

import subprocess
import sys
from pathlib import Path

import pytest
from e2e.marks import not_under_tsan
from e2e.product import PYTHON, analyze, free_port

PROGRAMS = Path(__file__).parent / "programs"
# As the real packages do, it exchanges its buffers' handles through PyTorch.
PACKAGE = """
import torch.distributed as dist

def create_shared_buffer():
    dist.all_gather_object([None] * dist.get_world_size(), "handle")

class Buffer:
    def __init__(self):
        create_shared_buffer()
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for answer in 1, 2:
        command = ["cc", "-shared", "-fPIC", f"-DANSWER={answer}", PROGRAMS / "other_library.c"]
        subprocess.run([*command, "-o", folder / f"libmpi{answer}.so"], check=True)
    return folder


@pytest.fixture
def run_python(lockstep, libraries):
    def run(code, **variables):
        load = f"one, two = (CDLL(f'{libraries}/libmpi{{n}}.so') for n in (1, 2))"
        job = [sys.executable, "-c", f"from ctypes import CDLL; {load}; {code}"]
        return lockstep("run", "--trace-dir", "t", "--", *job, **variables).finish()

    return run


def unseen_in(report):
    return [each["library"] for each in report["unseen"]]


@not_under_tsan
@pytest.mark.parametrize(
    ("code", "library", "title"),
    [
        ("assert (two.start(), one.start()) == (2, 1)", "mpi", "MPI"),
        ("one.ucc_cl_basic", "ucc", "UCC"),
        ("one.nvshmemi_bootstrap_plugin_init", "nvshmem", "NVSHMEM"),
        ("one.PyInit__jax", "jax", "JAX on the CPU"),
    ],
)
def test_a_job_without_any_rank(run_python, tmp_path, code, library, title):
    run = run_python(code, PMI_RANK=0, PMI_SIZE=2)
    assert f"but not {title}." in run.stderr
    report = analyze(tmp_path / "t")
    assert (report["verdict"], unseen_in(report)) == ("unknown", [library])
    assert report["unseen"][0]["advice"] in run.stderr


@pytest.mark.parametrize(
    ("code", "variables"),
    [
        ("assert not hasattr(CDLL(None), 'MPI_Init')", {"PMI_RANK": 0, "PMI_SIZE": 2}),
        ("assert one.start() == 1", {}),
        ("assert one.start() == 1", {"OMPI_COMM_WORLD_SIZE": 1, "PMIX_RANK": 0}),
    ],
)
def test_an_mpi_that_is_only_loaded_or_has_no_peers(run_python, code, variables):
    assert "No process loaded PyTorch or NCCL" in run_python(code, **variables).stderr


@not_under_tsan
def test_libraries_beside_calls_that_are_seen(lockstep, tmp_path):
    all_reduce = "distributed.device_communicators.custom_all_reduce"
    modules = ["deep_ep.buffer", f"vllm.{all_reduce}", f"sglang.srt.{all_reduce}"]
    for module in modules:
        path = tmp_path / "site-packages" / (module.replace(".", "/") + ".py")
        path.parent.mkdir(parents=True)
        path.write_text(PACKAGE)
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "RANK": 0, "WORLD_SIZE": 1}
    job = [PYTHON, PROGRAMS / "sets_up_libraries.py", *modules]
    run = lockstep(
        "run", "--trace-dir", "t", "--", *job, PYTHONPATH=tmp_path / "site-packages", **variables
    ).finish()

    assert "but the collectives of DeepEP, PyTorch's" in run.stderr.splitlines()[-1]
    assert "--disable-custom-all-reduce" in run.stderr
    report = analyze(tmp_path / "t")
    assert report["verdict"] == "ok"
    assert unseen_in(report) == ["deep_ep", "symmetric_memory", "vllm", "sglang"]
    lockstep("analyze", "t", "-o", "page.html").finish()
    assert '"hasUnseen":true' in (tmp_path / "page.html").read_text()
