"""`lockstep diff` on real runs of programs that differ in known ways."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from e2e.product import LOCKSTEP, PYTHON, Command, analyze
from shim.harness import BUILD, wait_for

HEAD = "import os, time, torch, torch.distributed as dist\n"
BASE = f"""{HEAD}\
dist.all_gather_object([None] * 3, (os.getpid(), __file__))
for path in [__file__]:
    dist.barrier()
for step in range(6):
    gradients = torch.ones(100)
    dist.all_reduce(gradients)
    for name in ["loss", "accuracy"]:
        dist.all_reduce(torch.ones(1))
"""
PAIR = "pair = dist.new_group([0, 2])\nif rank != 1: dist.broadcast(torch.ones(4), 0, pair)\n"
PROGRAMS = {
    "base": BASE,
    "moved to a folder with a longer name": "# A comment.\n\n" + BASE,
    "larger": BASE.replace("ones(100)", "ones(100 if step < 4 else 250)"),
    "other key": BASE.replace('"accuracy"', '"secret"'),
    "subgroup": BASE + PAIR,
    "slow": BASE.replace("    gradients =", "    time.sleep(0.2 * (rank == 1))\n    gradients ="),
}
SEEDS = range(4)


def random_pair(seed):
    """Two programs, and the line at which the second has one call more, less or changed."""
    dice = random.Random(seed)
    operations = ["all_reduce(torch.ones({}))", "broadcast(torch.ones({}), 1)"]
    lines = [f"dist.{dice.choice(operations).format(size)}\n" for size in range(1, 20)]
    at = dice.randrange(len(lines) - 1)
    added = ["dist.barrier()\n"] * dice.randint(0, 1)
    edited = lines[:at] + added + lines[at + (dice.randint(0, 1) if added else 1) :]
    return HEAD + "".join(lines), HEAD + "".join(edited), at + 2


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    programs = dict(PROGRAMS)
    for seed in SEEDS:
        programs[f"a{seed}"], programs[f"b{seed}"], _ = random_pair(seed)
    for name, text in programs.items():
        (root / name).mkdir()
        (root / name / "train.py").write_text(text)
    words = [
        PYTHON,
        Path(__file__).parent / "programs/many_runs.py",
        *(root / name for name in programs),
    ]
    variables = {"LD_PRELOAD": BUILD / "lib/liblockstep.so", "LOCKSTEP_TRACE_DIR": root / "parent"}
    Command(words, root, "runs", variables).finish()
    # Each sender ends a moment after its rank, and has the trace's path in its environment.
    wait_for(lambda: not any(is_writing(process, root) for process in Path("/proc").glob("[0-9]*")))
    return {name: root / name / "trace" for name in programs}


def is_writing(process, root):
    try:
        return any(root in link.readlink().parents for link in (process / "fd").iterdir())
    except OSError:
        return False


def run_diff(*arguments):
    return subprocess.run([LOCKSTEP, "diff", *arguments], capture_output=True, text=True)


def diff(*arguments):
    done = run_diff("--format", "json", *arguments)
    report = json.loads(done.stdout)
    assert done.returncode == run_diff(*arguments).returncode == (not report["equal"])
    return report


def test_pids_paths_and_line_numbers_do_not_count(traces):
    report = diff(traces["base"], traces["moved to a folder with a longer name"])
    assert report["equal"]
    assert report["a"]["calls"] == report["b"]["calls"] == analyze(traces["base"])["collectives"]
    assert not any(report[field] for field in ("first_difference", "sites", "limitations"))


def test_a_larger_call_is_found_in_its_step(traces):
    report = diff(traces["base"], traces["larger"])
    first = report["first_difference"]
    assert (first["ranks"], first["position"]) == ([0, 1, 2], 16)
    assert [(first[run]["call"], first[run]["line"], first[run]["step"]) for run in "ab"] == [
        ("all_reduce float32[100] sum", 7, 4),
        ("all_reduce float32[250] sum", 7, 4),
    ]
    (site,) = report["sites"]
    assert site["b"]["bytes"] - site["a"]["bytes"] == 3 * 2 * 150 * 4
    text = run_diff(traces["base"], traces["larger"]).stdout
    assert "first differ at call 16 of group default, on ranks 0-2" in text
    assert text.count("train.py:7  dist.all_reduce(gradients)") == 2


def test_keys_count_even_when_they_are_redacted(traces):
    assert "'secret'" in diff(traces["base"], traces["other key"])["first_difference"]["b"]["call"]
    redacted = diff("--redact", traces["base"], traces["other key"])
    assert not redacted["equal"]
    assert not any(text in json.dumps(redacted) for text in ("secret", "dist.", "/runs"))


def test_a_group_is_added_one_way_and_gone_the_other(traces):
    added = diff(traces["base"], traces["subgroup"])
    gone = diff(traces["subgroup"], traces["base"])
    assert [group["ranks"] for group in added["groups_added"]] == [[0, 2]]
    assert (added["groups_added"], added["groups_gone"]) == (
        gone["groups_gone"],
        gone["groups_added"],
    )
    assert added["first_difference"]["a"] is gone["first_difference"]["b"] is None
    assert added["first_difference"]["ranks"] == [0, 2]


def test_time_goes_to_the_late_rank_and_is_no_difference(traces):
    report = diff(traces["base"], traces["slow"])
    slower = report["slower"][0]
    assert report["equal"]
    assert (slower["spent"], slower["ranks"], slower["line"]) == ("before", [1], 8)
    assert slower["b_seconds"] >= 1.2


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_edit_is_found_at_its_line(traces, seed):
    first = diff(traces[f"a{seed}"], traces[f"b{seed}"])["first_difference"]
    assert first["a"]["line"] == first["b"]["line"] == random_pair(seed)[2]


def test_native_runs_are_equal_until_one_is_longer(lockstep, steps, tmp_path):
    for name, count in ("a", 4), ("b", 4), ("c", 5):
        lockstep("run", "--trace-dir", name, "--", *steps, 2, count).finish()
    assert diff(tmp_path / "a", tmp_path / "b")["equal"]
    first = diff(tmp_path / "a", tmp_path / "c")["first_difference"]
    assert (first["position"], first["a"]) == (13, None)


def test_unusable_input_exits_2(traces, tmp_path):
    for arguments in [traces["base"]], [traces["base"], tmp_path], [tmp_path / "absent"] * 2:
        done = run_diff(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert done.stderr.startswith("lockstep: ")
