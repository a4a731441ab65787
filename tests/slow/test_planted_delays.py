"""Real jobs with planted delays. They need an idle machine, so they run with --all-jobs."""

import json
from pathlib import Path

import pytest
from e2e.conftest import start  # noqa: F401
from e2e.product import LOCKSTEP, analyze, torchrun
from shim.harness import GPULESS

ANSWERS = sorted((Path(__file__).parent / "jobs").glob("*.json"))
# The job gets a loopback of its own, so nothing else is slowed.
SLOW_LINK = (
    "ip link set lo up mtu 1500 && tc qdisc add dev lo root tbf rate $0 burst 8k latency 2s"
    ' && exec "$@"'
)


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: path.stem)
def test_the_report_gives_the_answer(path, backend, start, tmp_path, request):  # noqa: F811
    if not request.config.getoption("--all-jobs"):
        pytest.skip("needs --all-jobs")
    answer = json.loads(path.read_text())
    if answer.get("backend", "gloo" if "rate" in answer else backend) != backend:
        pytest.skip("is for the other backend")
    job = torchrun(answer["ranks"], path.with_suffix(".py"))
    command = [LOCKSTEP, "run", "--trace-dir", "trace", "--"]
    command += [GPULESS, *job] if backend == "nccl" else job
    if "rate" in answer:
        command = ["unshare", "-rn", "sh", "-c", SLOW_LINK, answer["rate"], *command]
    run = start(*command, CASE_BACKEND=backend).finish()

    report = analyze(tmp_path / "trace")
    assert report["verdict"] == "ok"
    if answer["outcome"] == "even":
        assert report["slowdowns"] == []
        return
    (slowdown,) = report["slowdowns"]
    assert f"lockstep: slow: {slowdown['summary']}\n" in run.stderr
    assert slowdown["ranks"] in answer["culprits"]
    assert slowdown["cause"] in answer["causes"]
    if "lines" in answer:
        assert slowdown["sites"][0]["line"] in answer["lines"]
    planted = sum(float(file.read_text()) for file in tmp_path.glob("lost-*"))
    assert slowdown["lost_seconds"] == pytest.approx(planted, rel=0.25)
