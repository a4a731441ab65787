"""Dumps as people bring them, and files that must be refused."""

import json
import os
import pickle
import re
import shutil
import subprocess

import pytest
from dumps.recorder import NCCL, Call, Job, mismatched_job, save, to_json
from e2e.product import LOCKSTEP, PATIENCE_S, analyze


@pytest.fixture
def dumps(tmp_path):
    return mismatched_job().write(tmp_path / "run")


def culprits(report):
    return [finding["culprits"] for finding in report["findings"]]


def notes(report):
    return "\n".join(report["limitations"])


def refusal(path):
    command = [LOCKSTEP, "analyze", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 2, done.stdout
    return done.stderr


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


@pytest.mark.parametrize(
    "pattern",
    [
        "host {host}/my dumps/nccl_trace_rank_{rank}",
        "_dump_{rank}.json",
        "job7_rank{rank}_20270115 (1).pkl",
        "rank {rank}/trace.pickle",
        "node{host}-{rank} - Copy",
    ],
)
def test_names_and_folders_do_not_matter(dumps, tmp_path, pattern):
    clean = analyze(dumps)
    for rank in range(4):
        move(dumps / f"rank_{rank}", dumps / pattern.format(rank=rank, host=rank // 2))
    (dumps / "rank_0.log").write_text("[rank0]: last pg_status is in the dump\n")
    (dumps / "config.json").write_text('{"entries": 3}')
    (dumps / "model.pkl").write_bytes(pickle.dumps(range(3)))
    assert analyze(dumps) == clean


def test_copies_count_once(dumps, tmp_path):
    clean = analyze(dumps)
    shutil.copytree(dumps, dumps / "backup")
    shutil.copy(dumps / "rank_1", dumps / "rank_1 (2)")
    shutil.copy(dumps / "rank_2", dumps / "the odd one")
    save(dumps / "rank_3.json", mismatched_job().dump(3), as_json=True)
    assert analyze(dumps) == clean


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_a_dump_that_python_saved_again_reads_the_same(dumps, protocol):
    clean = analyze(dumps)
    (dumps / "rank_0").write_bytes(pickle.dumps(mismatched_job().dump(0), protocol))
    (dumps / "rank_1").write_text(json.dumps(mismatched_job().dump(1), indent=2), "utf-8-sig")
    assert analyze(dumps) == clean


def test_one_file_without_a_rank_takes_the_vacant_one(dumps):
    move(dumps / "rank_1", dumps / "suspect")
    report = analyze(dumps)
    assert culprits(report) == [[1]]
    assert "suspect was taken for rank 1, the only one without a dump" in notes(report)


def test_two_files_without_a_rank_are_ambiguous(dumps):
    move(dumps / "rank_1", dumps / "first")
    move(dumps / "rank_2", dumps / "second")
    report = analyze(dumps)
    assert culprits(report) == []
    assert (
        "first was left out: its name gives no rank, and it could be from any of ranks 0-3"
        in notes(report)
    )


def test_groups_give_the_rank_where_the_name_has_only_the_local_one(tmp_path):
    job = Job(NCCL, [[0, 1, 2, 3], [0, 1], [2, 3], [0, 2], [1, 3]])
    job.run(Call("all_reduce"), rank3={"size": 8})
    for rank in range(4):
        save(tmp_path / f"host{rank // 2}" / f"rank_{rank % 2}", job.dump(rank))
    report = analyze(tmp_path)
    assert (culprits(report), report["ranks"]) == ([[3]], 4)
    assert "host1/rank_1 was taken for rank 3, as its content shows" in notes(report)


def test_two_dumps_named_for_one_rank_are_both_left_out(dumps):
    move(dumps / "rank_1", dumps / "rank_2 (1)")
    report = analyze(dumps)
    assert culprits(report) == []
    assert "both are named for rank 2" in notes(report)


def test_jobs_in_several_folders_are_checked_apart(tmp_path):
    mismatched_job(culprit=1).write(tmp_path / "monday")
    mismatched_job(culprit=2).write(tmp_path / "tuesday")
    mismatched_job(culprit=4, ranks=5).write(tmp_path / "wider")
    found = sorted((f["culprits"], f["details"][-1]) for f in analyze(tmp_path)["findings"])
    assert found == [
        ([rank], f"This is from the dumps in {tmp_path / folder}.")
        for rank, folder in [(1, "monday"), (2, "tuesday"), (4, "wider")]
    ]


def test_a_file_left_from_an_earlier_run_is_not_compared(tmp_path):
    Job(NCCL, [[0, 1, 2, 3]]).repeat([Call("all_reduce")], 7).write(tmp_path)
    old = mismatched_job().dump(1)
    for entry in old["entries"]:
        entry["time_created_ns"] -= 86400 * 10**9
        entry["time_discovered_completed_ns"] -= 86400 * 10**9
    save(tmp_path / "rank_1", old)
    report = analyze(tmp_path)
    assert culprits(report) == []
    assert "one of 2 runs" in notes(report)


@pytest.mark.parametrize(
    "encode", [to_json, lambda dump: pickle.dumps(dump, 2)], ids=["json", "pickle"]
)
def test_a_dump_cut_off_anywhere_blames_nobody_else(dumps, encode):
    whole = encode(mismatched_job().dump(2))
    for length in range(0, len(whole), len(whole) // 40):
        (dumps / "rank_2").write_bytes(whole[:length])
        report = analyze(dumps)
        assert culprits(report) == [[1]], length
        assert "rank_2" in notes(report) or "rank 2" in notes(report) or length > len(whole) * 0.9


def test_the_calls_before_a_cut_are_still_compared(dumps):
    job = mismatched_job().repeat([Call("all_reduce")], 10)
    whole = (job.write(dumps) / "rank_1").read_bytes()
    (dumps / "rank_1").write_bytes(whole[:-200])
    report = analyze(dumps)
    assert culprits(report) == [[1]]
    assert "the dump of rank 1 is cut off" in notes(report)


def test_a_dump_error_is_quoted(dumps):
    (dumps / "rank_3").unlink()
    (dumps / "rank_3.json").write_text('{"dump_error": "actor died"}')
    report = analyze(dumps)
    assert culprits(report) == [[1]]
    assert "rank_3.json holds no dump, only the error: actor died" in notes(report)
    assert "actor died" in refusal(dumps / "rank_3.json")


def test_a_pickle_is_never_executed(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    save(tmp_path / "rank_0", mismatched_job().dump(0) | {"extra": Payload()})
    assert "lockstep executes nothing in a pickle" in refusal(tmp_path)
    assert not (tmp_path / "executed").exists()


def nested(levels):
    return [nested(levels - 1)] if levels else []


def memo_bomb():
    dump = mismatched_job().dump(0)
    entry = dump["entries"][0] | {"input_sizes": [[1] * 2000] * 2000}
    return dump | {"entries": [entry] * 2000}


@pytest.mark.parametrize(
    ("change", "as_json", "message"),
    [
        ({"version": "3.0"}, False, "has format 3.0, and this lockstep reads formats up to 2.x"),
        ({"extra": nested(40)}, False, "nested deeper than the limit of 32 levels"),
        ({"extra": nested(40)}, True, "nested deeper than the limit of 32 levels"),
        (memo_bomb(), False, "repeats its values past the limit of 16 times its size"),
        ({"pg_config": {"0": {"ranks": "[0, 9999999]"}}}, True, "limit of 131072 ranks"),
        ({"entries": [{"record_id": 0}]}, True, "has 'collective_seq_id' missing"),
    ],
    ids=["newer", "deep pickle", "deep json", "memo bomb", "ranks", "field"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, change, as_json, message):
    save(tmp_path / "rank_0", mismatched_job().dump(0) | change, as_json)
    assert message in refusal(tmp_path)


def test_dumps_that_are_read_side_by_side_keep_their_own_calls_and_order(tmp_path):
    calls = [Call("all_reduce", size=size, line=size) for size in range(100, 400)]
    job = Job(NCCL, [list(range(24))]).repeat(calls, 1)
    folder = job.run(Call("all_reduce", line=7), rank17={"size": 8}).write(tmp_path / "run")
    files = sorted(folder.iterdir())
    # This one is too large to be read beside others.
    os.truncate(next(file for file in files if file.name.endswith("17")), 40 << 20)
    for index in range(4):
        (folder / f"broken_{index}").write_bytes(
            files[0].read_bytes()[:200] + b"pg_config\xff" * 99
        )
    report = analyze(folder)
    assert (culprits(report), report["collectives"]) == ([[17]], 24 * 301)
    assert re.findall(r"broken_(\d)", notes(report)) == ["0", "1", "2", "3"]
    assert all(analyze(folder) == report for _ in range(3))


def test_a_file_past_the_size_limit_is_refused_unread(dumps):
    os.truncate(dumps / "rank_0", 2**40)
    assert "rank_0 is larger than the limit of 256 MiB" in notes(analyze(dumps))


def test_text_before_a_dump_is_named_as_the_cause(tmp_path):
    (tmp_path / "rank_0.json").write_bytes(b"Response:\n" + to_json(mismatched_job().dump(0)))
    assert "has other text before its dump" in refusal(tmp_path)


def test_a_call_of_an_unknown_kind_is_said_to_be_unchecked(dumps):
    path = max(dumps.iterdir())
    dump = pickle.loads(path.read_bytes())
    for entry in dump["entries"]:
        entry["profiling_name"] = "nccl:shuffle"
    path.write_bytes(pickle.dumps(dump))
    assert any("'shuffle', were not compared" in note for note in analyze(dumps)["limitations"])
