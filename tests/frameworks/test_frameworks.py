"""Real frameworks from PyPI, trained correctly and with their classic bugs, on Gloo.

Run by scripts/test-frameworks. A comment in each program marks the line that a bug is to cite.
"""

import os
from pathlib import Path

import pytest
from e2e.product import ABORTED, PYTHON, analyze, line_of, torchrun

PROGRAMS = Path(__file__).parent / "programs"
CACHES = Path(PYTHON).parents[1]
RANKS = int(os.environ.get("LOCKSTEP_TEST_RANKS", "2"))
STEPS = 200
VARIABLES = {
    "GLOO_SOCKET_IFNAME": "lo",
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_OFFLINE": 1,
    "HF_HUB_DISABLE_TELEMETRY": 1,
    "TORCHINDUCTOR_CACHE_DIR": CACHES / "compiled",
    "TORCHINDUCTOR_COMPILE_THREADS": 1,
    "TRITON_HOME": CACHES,
}
CORRECT = [
    "mmengine",
    "lightning",
    "transformers",
    "deepspeed",
    "deepspeed stage_2",
    "fsdp",
    "fsdp shards_only",
    "compile",
]
# The job, the rank at fault, and what the summary must hold.
BUGS = [
    ("mmengine unequal_keys", 1, "rank 1 skipped the all_reduce of 'loss_rare' at"),
    ("mmengine unequal_keys_in_one_call", 1, "passed float32[1] (1 element) to the all_reduce at"),
    ("lightning log_on_some_ranks", 1, "rank 1 skipped the all_reduce of 'rare_loss' at"),
    ("lightning log_on_rank_zero", 0, "rank 0 made an extra barrier for 'head_norm' at"),
    ("lightning epoch_log_on_some_ranks", 1, "all_reduce of 'validation_step.val_rare_loss' at"),
    ("lightning save_on_rank_zero", 0, "barrier"),
    ("transformers gather_on_main", 0, "rank 0 made an extra all_gather at"),
    ("transformers evaluate_on_main", 0, "all_gather at"),
    ("deepspeed save_on_rank_zero", 0, "rank 0 made an extra barrier"),
    ("fsdp shards_only save_on_rank_zero", 0, "all_gather at"),
    ("fsdp sharded_save_on_rank_zero", 0, "all_gather at"),
    ("compile unequal_keys", 1, "rank 1 skipped the all_reduce of 'rare_loss' at"),
    ("compile unequal_keys_in_graph", 1, "all_reduce at"),
]


def script_of(job):
    return PROGRAMS / f"with_{job.split()[0]}.py"


def command_of(job):
    return torchrun(RANKS, script_of(job), *job.split()[1:])


def take_losses(folder):
    losses = []
    for rank in range(RANKS):
        file = folder / f"losses.{rank}"
        losses.append([float.fromhex(line) for line in file.read_text().split()])
        file.unlink()
    return losses


@pytest.mark.parametrize("job", CORRECT)
def test_correct(start, lockstep, tmp_path, job):
    start(*command_of(job), **VARIABLES).finish()
    unwatched = take_losses(tmp_path)
    run = lockstep("run", "--trace-dir", "t", "--", *command_of(job), **VARIABLES).finish()

    assert take_losses(tmp_path) == unwatched
    for losses in unwatched:
        assert len(losses) == STEPS and losses[-1] < losses[0] / 2
    report = analyze(tmp_path / "t")
    assert (report["verdict"], report["ranks"]) == ("ok", RANKS), run.stderr
    assert report["collectives"] >= RANKS * STEPS and not report["limitations"]
    # A busy machine may make one rank wait long enough for a note.
    assert {finding["kind"] for finding in report["findings"]} <= {"straggler"}, run.stderr
    assert "lockstep: error" not in run.stderr and "lockstep: warning" not in run.stderr


@pytest.mark.parametrize("job", CORRECT)
def test_guard_changes_no_loss(start, lockstep, tmp_path, job):
    start(*command_of(job), **VARIABLES).finish()
    unwatched = take_losses(tmp_path)
    options = ["--guard", "--trace-dir", "t"]
    run = lockstep("run", *options, "--", *command_of(job), **VARIABLES).finish()

    assert take_losses(tmp_path) == unwatched and len(unwatched[0]) == STEPS
    assert "lockstep: error" not in run.stderr and "lockstep: warning" not in run.stderr


@pytest.mark.parametrize("job,culprit,phrase", [pytest.param(*bug, id=bug[0]) for bug in BUGS])
def test_bug(lockstep, tmp_path, job, culprit, phrase):
    options = ["--trace-dir", "t", "--on-fault", "abort"]
    run = lockstep("run", *options, "--", *command_of(job), **VARIABLES).finish(ABORTED)

    findings = analyze(tmp_path / "t")["findings"]
    (error,) = [finding for finding in findings if finding["severity"] != "note"]
    script = script_of(job)
    line = line_of(script, f"# {job.split()[-1]}.")
    assert phrase in error["summary"] and f"{script.name}:{line}" in error["summary"], run.stderr
    assert (error["sites"][0]["file"], error["sites"][0]["line"]) == (str(script), line)
    assert all(Path(site["file"]).parent == PROGRAMS for site in error["sites"])
    # Between two ranks, nothing can say who is wrong about a call that neither has made before.
    is_undecided = ", or rank " in error["summary"]
    assert error["culprits"] == (list(range(RANKS)) if is_undecided else [culprit]), run.stderr
