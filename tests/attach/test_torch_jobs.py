"""`lockstep attach` on real PyTorch jobs, which all start at once from one import."""

import contextlib
import json
import random
import re
import subprocess
import time

import pytest
from attach.jobs import PROGRAMS, Nursery, attach, await_report, lockstep
from e2e.product import LOCKSTEP, line_of
from jobs.answers import all_cases, judge_attached
from shim.harness import GPULESS, build_setting, wait_for

JOB = PROGRAMS / "torch_job.py"
FAULTS = [
    "loss_key_missing_last",
    "cleanup_barrier_hides_exception",
    "new_group_members_only",
    "two_groups_opposite_order",
    "world_size_too_large",
    "rank_suspended",
    "loader_worker_stuck",
]
OWN = {
    "recorded": {"TORCH_FR_BUFFER_SIZE": 50},
    "odd_call": {"TORCH_FR_BUFFER_SIZE": 0},
    "slow_evaluation": {},
}

pytestmark = pytest.mark.skipif(
    bool(build_setting("LOCKSTEP_SANITIZE")), reason="Python is not instrumented"
)


def case_of(name):
    return all_cases()[f"faults/{name}-gloo"]


@pytest.fixture(scope="module")
def nursery():
    nursery = Nursery()
    yield nursery
    nursery.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="module")
def jobs(nursery, folder):
    """Their launchers' pids."""
    pids = {}
    for name in FAULTS:
        pids[name] = nursery.start(
            case_of(name).script, case_of(name).answer["ranks"], folder / name
        )
    for name, variables in OWN.items():
        pids[name] = nursery.start(JOB, 3, folder / name, JOB=name, **variables)
    return pids


def verdict_on(jobs, name):
    return await_report(lambda report: not judge_attached(case_of(name), report), jobs[name])


def details(report):
    return " ".join(text for finding in report["findings"] for text in finding["details"])


@pytest.mark.parametrize("name", FAULTS)
def test_the_rank_and_the_line_are_named(jobs, name):
    report = verdict_on(jobs, name)
    assert report["limitations"] == []
    assert [finding["severity"] for finding in report["findings"][1:]] in ([], ["note"])


def test_stacks_add_the_key_the_exception_and_the_worker(jobs):
    assert "'roi_acc'" in details(verdict_on(jobs, "loss_key_missing_last"))
    raised = "Rank 1 is handling KeyError, raised at cleanup_barrier_hides_exception.py:19."
    assert raised in details(verdict_on(jobs, "cleanup_barrier_hides_exception"))
    worker = "which rank 1 started, is at loader_worker_stuck.py:30."
    assert worker in details(verdict_on(jobs, "loader_worker_stuck"))


def test_a_long_enough_wait_is_an_error_if_asked(jobs):
    assert verdict_on(jobs, "rank_suspended")["verdict"] == "suspect"
    assert attach(jobs["rank_suspended"], "--stall-after", "2s")["verdict"] == "fault"


def test_the_calls_in_memory_are_those_that_pytorch_dumps(jobs, folder):
    def calls(*paths):
        lines = lockstep("show", "--format", "jsonl", *paths).stdout.splitlines()
        fields = [
            "rank",
            "group",
            "position",
            "operation",
            "dtype",
            "count",
            "shape",
            "peer",
            "file",
            "line",
        ]
        return sorted(str([call.get(field) for field in fields]) for call in map(json.loads, lines))

    own = folder / "recorded"
    wait_for(lambda: len(list(own.glob("done_*"))) == 3)
    assert (
        lockstep("attach", jobs["recorded"], "--watch=1ms", "--save", own / "saved").returncode == 0
    )
    assert len(calls(own / "saved")) == 3 * 50
    assert calls(own / "saved") == calls(*own.glob("dump_*"))


def test_stacks_alone_name_the_rank_in_another_call(jobs):
    report = await_report(lambda it: it["findings"][0]["kind"] == "mismatch", jobs["odd_call"])
    (finding,) = report["findings"]
    assert finding["culprits"] == [2] and finding["waiting"] == [0, 1]
    assert finding["summary"].startswith("rank 2 waits in barrier at torch_job.py:")
    assert report["collectives"] == 0 and "Flight Recorder is off" in report["limitations"][0]


def test_a_rank_that_works_through_a_loop_is_slow_and_not_stuck(jobs):
    def has_waited_long(report):
        return re.search(r"have waited (([4-9]|\d\d+) s|\d+ min)", report["findings"][0]["summary"])

    report = await_report(has_waited_long, jobs["slow_evaluation"], "--watch=500ms")
    finding = report["findings"][0]
    assert (report["verdict"], finding["kind"], finding["culprits"]) == ("ok", "straggler", [0])
    assert line_of(JOB, "wait(0.01)") in [site["line"] for site in finding["sites"]]


def test_cycles_and_a_stopped_rank_are_named_on_nccl(tmp_path):
    names = "both_ranks_send_first", "resume_waits_for_weights", "rank_suspended"
    cases = {name: all_cases()[f"faults/{name}-nccl"] for name in names}
    with contextlib.closing(Nursery([GPULESS])) as nursery:
        pids = [
            nursery.start(case.script, case.answer["ranks"], tmp_path / name, CASE_BACKEND="nccl")
            for name, case in cases.items()
        ]
        for case, pid in zip(cases.values(), pids):
            await_report(lambda report, case=case: not judge_attached(case, report), pid)


def test_a_running_job_is_said_to_run_and_survives_a_killed_attach(nursery, tmp_path):
    job = nursery.start(JOB, 3, tmp_path, JOB="running", TORCH_FR_BUFFER_SIZE=200)
    report = await_report(lambda report: report["collectives"] > 100, job, "--watch=500ms")
    assert [finding["kind"] for finding in report["findings"]] == ["running"]
    assert "making progress" in report["findings"][0]["summary"]
    moments = random.Random(15)
    for _ in range(8):
        with subprocess.Popen([LOCKSTEP, "attach", str(job)], stdout=subprocess.DEVNULL) as killed:
            time.sleep(moments.uniform(0, 0.15))
            killed.kill()
    (tmp_path / "stop").touch()
    wait_for(lambda: len(list(tmp_path.glob("done_*"))) == 3)
