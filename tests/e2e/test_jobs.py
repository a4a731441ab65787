"""Real PyTorch jobs with known answers, from tests/jobs.

Each takes ten seconds or more, so only those listed in QUICK run unless --all-jobs is given.
"""

from e2e.product import PYTHON, analyze, free_port
from jobs.answers import RUN_OPTIONS, all_cases, judge
from shim.harness import GPULESS

QUICK = {
    "faults/loss_key_missing_middle-nccl",
    "faults/packed_keys_differ-gloo",
    "faults/stale_lock_under_spawn-gloo",
    "faults/unused_parameter_one_rank-gloo",
    "healthy/loader_workers_caught_errors-gloo",
    "healthy/ring_and_ragged_exchanges-nccl",
}


def pytest_generate_tests(metafunc):
    cases = all_cases()
    names = list(cases) if metafunc.config.getoption("--all-jobs") else sorted(QUICK)
    metafunc.parametrize("case", [cases[name] for name in names], ids=names)


def test_job(lockstep, tmp_path, case):
    command = case.command(PYTHON, free_port())
    if case.backend == "nccl":
        command.insert(0, GPULESS)
    options = ["--trace-dir", "t", *RUN_OPTIONS]
    run = lockstep("run", *options, "--", *command, CASE_BACKEND=case.backend).finish(None)

    assert judge(case, analyze(tmp_path / "t"), run.process.returncode) == [], run.stderr
    if case.answer["outcome"] == "healthy":
        assert "lockstep: error" not in run.stderr
