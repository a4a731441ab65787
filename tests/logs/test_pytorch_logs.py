"""Logs that PyTorch and torchrun themselves write, of jobs that run without lockstep."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from e2e.product import PATIENCE_S, analyze, torchrun
from shim.harness import GPULESS

FAULTS = Path(__file__).parent.parent / "jobs/faults"


def log_of(job, folder, backend):
    answer = json.loads(job.with_suffix(".json").read_text())
    command = [*[GPULESS] * (backend == "nccl"), *torchrun(answer["ranks"], job)]
    variables = {"CASE_BACKEND": backend, "CASE_TIMEOUT": "20", "XDG_CACHE_HOME": str(folder)}
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with (folder / "job.log").open("wb") as log:
        subprocess.run(
            command,
            env=os.environ | variables,
            cwd=folder,
            stdout=log,
            stderr=log,
            timeout=PATIENCE_S,
        )
    return folder / "job.log", answer


def test_the_rank_that_raised_is_named(tmp_path):
    log, answer = log_of(FAULTS / "empty_sample_in_forward.py", tmp_path, "gloo")
    (finding,) = analyze(log)["findings"]
    assert finding["culprits"] in answer["culprits"]
    assert finding["sites"][0]["line"] in answer["lines"]
    assert "IndexError" in finding["log_lines"][0]["text"]


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
@pytest.mark.parametrize(
    "name",
    [
        "cleanup_barrier_hides_exception",
        "early_stop_one_rank",
        "gather_short_last_batch",
        "loader_worker_stuck",
        "log_gather_on_main_only",
        "new_group_members_only",
        "uneven_batches",
    ],
)
def test_a_log_names_the_culprit_or_nobody(tmp_path, request, name, backend):
    if not request.config.getoption("--all-jobs"):
        pytest.skip("each waits for a timeout; give --all-jobs")
    log, answer = log_of(FAULTS / f"{name}.py", tmp_path, backend)
    for given in (log, tmp_path):  # The folder has the dumps too.
        for finding in analyze(given)["findings"]:
            assert finding["culprits"] in [[], *answer["culprits"]], finding["summary"]
