"""The README's example, and what launchers do to a job."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from e2e.product import ABORTED, analyze, descendants, line_of, name_of, torchrun
from shim.harness import GPULESS, REPO

EXAMPLE = REPO / "docs/examples/train.py"
LONG_JOB = Path(__file__).parent / "programs/long_job.py"
HEADLINE = (
    "lockstep: error: rank 1 skipped the all_reduce of 'roi_acc' at "
    f"train.py:{line_of(EXAMPLE, 'dist.all_reduce')}\n"
)


def real_gpus():
    if not shutil.which("nvidia-smi"):
        return 0
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout.count("GPU ")


@pytest.mark.parametrize(("prefix", "backend"), [([], "gloo"), ([GPULESS], "nccl")])
def test_the_example(lockstep, tmp_path, prefix, backend):
    job = [*prefix, *torchrun(3, shutil.copy(EXAMPLE, tmp_path), backend)]
    run = lockstep("run", "--trace-dir", "t", "--on-fault", "abort", "--", *job).finish(ABORTED)
    assert HEADLINE in run.stderr
    assert HEADLINE in (REPO / "README.md").read_text()
    report = analyze(tmp_path / "t")
    assert report["ranks"] == 3
    (finding,) = report["findings"]
    assert finding["sites"][0]["labels"]["name"] == "roi_acc"
    assert finding["aligned"]["group"] == f"group default ({backend}, 3 ranks)"


@pytest.mark.skipif(real_gpus() == 0, reason="needs a real GPU")
def test_the_example_on_real_gpus(lockstep):
    # A single GPU is shared by three ranks, as in the kit.
    sharing = {"PYTHONPATH": f"{REPO}/tests/gpu/startup:{REPO}/viewer/doctor"}
    ranks, variables = (3, sharing) if real_gpus() == 1 else (min(real_gpus(), 3), {})
    run = lockstep(
        "run", "--on-fault", "abort", "--", *torchrun(ranks, EXAMPLE, "nccl"), **variables
    )
    assert HEADLINE in run.finish(ABORTED).stderr


@pytest.mark.parametrize("how", ["ctrl-c", "pre-emption", "launcher alone"])
def test_ending_a_correct_job_is_no_fault(lockstep, tmp_path, how):
    run = lockstep("run", "--trace-dir", "t", "--", *torchrun(2, LONG_JOB, "forever"))
    launcher, *ranks = [
        pid
        for pid in descendants(run.await_output("training").process.pid)
        if name_of(pid) not in ("lockstep-sender", "lockstep-collec", "cat")
    ]
    # None of these reaches `lockstep run`, so the records alone must show what happened.
    targets = [*ranks, launcher] if how == "pre-emption" else [launcher]
    for pid in targets:
        os.kill(pid, signal.SIGINT if how == "ctrl-c" else signal.SIGTERM)
    assert "lockstep: error" not in run.finish(None).stderr
    assert [finding["kind"] for finding in analyze(tmp_path / "t")["findings"]] == ["interrupted"]


def test_an_elastic_restart_is_another_attempt(lockstep, tmp_path):
    job = torchrun(2, LONG_JOB, "restart", options=["--max-restarts=1"])
    lockstep("run", "--trace-dir", "t", "--", *job).finish()
    (finding,) = analyze(tmp_path / "t")["findings"]
    assert (finding["attempt"], finding["culprits"]) == (0, [1])
    assert finding["summary"].endswith("the disk hiccuped (step=10)")
