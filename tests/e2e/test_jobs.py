"""Real PyTorch jobs with known answers, from tests/jobs.

Each takes ten seconds or more, so only those listed in QUICK run unless --all-jobs is given.
"""

import json
from pathlib import Path

import pytest
from e2e.product import PYTHON, analyze, torchrun
from shim.harness import GPULESS, REPO

QUICK = {
    "faults/loss_key_missing_middle-nccl",
    "faults/loader_worker_stuck-gloo",
    "faults/metric_order_differs-gloo",
    "faults/stale_lock_under_spawn-gloo",
    "faults/two_groups_opposite_order-nccl",
    "faults/unused_parameter_one_rank-gloo",
    "healthy/loader_workers_caught_errors-gloo",
    "healthy/ring_and_ragged_exchanges-nccl",
    "healthy/spawn_reinit_early_exit-gloo",
}


def pytest_generate_tests(metafunc):
    cases = {}
    for path in sorted((REPO / "tests/jobs").glob("*/*.json")):
        answer = json.loads(path.read_text())
        for backend in answer.get("backends", ["gloo", "nccl"]):
            name = f"{path.parent.name}/{path.stem}-{backend}"
            cases[name] = (path.with_suffix(".py"), answer, backend)
    names = list(cases) if metafunc.config.getoption("--all-jobs") else sorted(QUICK)
    metafunc.parametrize("script,answer,backend", [pytest.param(*cases[n], id=n) for n in names])


def test_job(lockstep, tmp_path, script, answer, backend):
    command = torchrun(answer["ranks"], script)
    if answer.get("launcher") == "python":
        command = [PYTHON, script]
    if backend == "nccl":
        command.insert(0, GPULESS)
    options = ["--trace-dir", "t", "--stall-after", "15s", "--on-fault", "abort"]
    run = lockstep("run", *options, "--", *command, CASE_BACKEND=backend).finish(None)
    report = analyze(tmp_path / "t")

    if answer["outcome"] == "healthy":
        assert (run.process.returncode, report["verdict"]) == (0, "ok"), run.stderr
        assert report["ranks"] == answer["ranks"]
        assert "lockstep: error" not in run.stderr
        return
    assert report["verdict"] in ("fault", "suspect" if answer["outcome"] == "silent" else "fault")
    cause = report["findings"][0]
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    blamed = {rank for finding in [cause, *errors] for rank in finding["culprits"]}
    assert sorted(blamed) in answer["culprits"], run.stderr
    assert cause["kind"] in answer["kinds"], run.stderr
    cited = {site["line"] for site in cause["sites"] if Path(site["file"]) == script}
    assert not answer["lines"] or cited & set(answer["lines"]), run.stderr
    for word in answer["mentions"]:
        assert word.lower() in cause["summary"].lower()
