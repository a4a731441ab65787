"""What is said, and how surely, for each thing that dumps can show."""

import pickle
import subprocess

import pytest
from dumps.recorder import GLOO, NCCL, NCCL2, NEVER, OLD_GLOO, Call, Job, mismatched_job, save
from e2e.product import LOCKSTEP, analyze

# Two stages of four ranks, and each rank's link to the other stage.
STAGES = [list(range(8)), [0, 1, 2, 3], [4, 5, 6, 7], [0, 4], [1, 5], [2, 6], [3, 7]]
STEP = [Call("all_gather", 2), *(Call("send", 3 + i, pair=(4 + i, i)) for i in range(4))]
STEP += [Call("all_reduce", 1), Call("all_reduce", 0)]
ABORTED = {"pending_only": True, "stacks": False}
GRID = [[0, 1, 2], [0, 1], [0, 1]]


def findings(folder):
    return [(f["severity"], f["kind"], f["culprits"]) for f in analyze(folder)["findings"]]


def rewrite(folder, change):
    for path in folder.iterdir():
        dump = pickle.loads(path.read_bytes())
        save(path, change(dump, int(path.name.removeprefix("rank_"))) or dump)
    return folder


def stalled_pipeline(dialect=NCCL):
    job = Job(dialect, STAGES).repeat(STEP, 5)
    job.stop(6)
    return job.repeat(STEP, 1)


@pytest.mark.parametrize("as_json", [False, True])
def test_an_idle_rank_is_found_by_its_status_alone(tmp_path, as_json):
    stalled_pipeline().write(tmp_path, as_json, **ABORTED)
    (finding,) = analyze(tmp_path)["findings"]
    assert (finding["severity"], finding["culprits"]) == ("error", [6])
    assert finding["waiting"] == [0, 1, 2, 3, 4, 5, 7]


@pytest.mark.parametrize(("dialect", "pending_only"), [(NCCL, False), (NCCL2, True), (GLOO, False)])
def test_a_wait_of_unknown_length_is_a_warning(tmp_path, dialect, pending_only):
    stalled_pipeline(dialect).write(tmp_path, pending_only=pending_only, stacks=False)
    assert findings(tmp_path) == [("warning", "stalled", [6])]


def test_a_wait_that_has_not_spread_to_every_rank_is_a_warning(tmp_path):
    job = stalled_pipeline()
    job.made[0] = job.made[0][:-3]
    assert [severity for severity, *_ in findings(job.write(tmp_path, **ABORTED))] == ["warning"]


def test_a_failed_device_is_named_rather_than_those_that_wait(tmp_path):
    job = Job(NCCL, STAGES).repeat(STEP, 5)
    for made in job.made[5][-3:]:
        made.finished = NEVER
    job.device[5] = NEVER
    job.repeat(STEP, 1).write(tmp_path, **ABORTED)
    assert findings(tmp_path) == [("error", "transport", [5])]


def test_a_dump_that_was_taken_earlier_is_not_blamed(tmp_path):
    job = stalled_pipeline()
    job.write(tmp_path, **ABORTED)
    save(tmp_path / "rank_5", job.dump(5, at=0.008, **ABORTED))
    assert findings(tmp_path) == [("note", "stalled", [6])]


def test_a_call_that_nccl_gave_up_on_makes_the_wait_an_error(tmp_path):
    def give_up(dump, rank):
        if rank == 4:
            next(entry for entry in dump["entries"] if not entry["retired"])["retired"] = True

    assert findings(rewrite(stalled_pipeline().write(tmp_path), give_up)) == [
        ("error", "stalled", [6])
    ]


def test_a_rank_without_a_dump_is_named_but_not_blamed(tmp_path):
    (stalled_pipeline().write(tmp_path) / "rank_6").unlink()
    report = analyze(tmp_path)
    (finding,) = report["findings"]
    assert (finding["severity"], finding["culprits"]) == ("warning", [])
    assert "no dump shows where rank 6 is" in finding["summary"]
    assert report["limitations"] == ["there is no dump of rank 6"]


def test_no_fault_is_qualified_when_the_culprits_dump_is_unreadable(tmp_path):
    (mismatched_job(culprit=1).write(tmp_path) / "rank_1").write_bytes(b"")
    report = subprocess.check_output([LOCKSTEP, "analyze", tmp_path], text=True)
    assert report.endswith("no fault in 21 calls by 3 ranks, but 1 rank went unchecked\n")


def test_old_gloo_cannot_tell_a_timeout_from_a_finish(tmp_path):
    job = Job(OLD_GLOO, [[0, 1, 2]]).repeat([Call("all_reduce")], 4)
    job.made[1].pop()
    assert findings(job.write(tmp_path)) == [("warning", "stalled", [1])]


def cross(job, finishes=False):
    first, second = Call("all_reduce", 1, line=21), Call("all_reduce", 2, line=25)
    for rank, calls in enumerate([[first, second], [second, first]]):
        for call in calls if finishes else calls[:1]:
            job.post(rank, call, finishes)
    return job


@pytest.mark.parametrize("dialect", [OLD_GLOO, GLOO], ids=str)
def test_a_cycle_is_an_error_only_if_the_past_shows_that_the_calls_block(tmp_path, dialect):
    in_order = [Call("all_reduce", 1, line=21), Call("all_reduce", 2, line=25)]
    cross(Job(dialect, GRID).repeat(in_order, 4)).write(tmp_path / "blocking")
    assert findings(tmp_path / "blocking") == [("error", "deadlock", [1])]
    cross(cross(Job(dialect, GRID), finishes=True)).write(tmp_path / "async")
    assert findings(tmp_path / "async") == [("warning", "deadlock", [0, 1])]


def test_message_sizes_are_compared_only_where_the_pairing_is_sure(tmp_path):
    job = Job(NCCL, [[0, 1]]).repeat([Call("send", pair=(0, 1))], 6)
    job.run(Call("send", pair=(0, 1)), rank1={"size": 9})
    assert findings(job.write(tmp_path / "whole")) == [("error", "mismatch", [1])]
    assert findings(job.write(tmp_path / "wrapped", ring=3)) == []


@pytest.mark.parametrize("operation", ["broadcast", "send"])
def test_the_parts_of_a_batch_take_the_state_of_its_end(tmp_path, operation):
    def batch(dump, rank):
        entries = []
        for entry in dump["entries"]:
            part = entry | {"state": "scheduled", "retired": False}
            part["time_discovered_completed_ns"] = None
            larger = part | {"input_sizes": [[7]]}
            entries += [part, larger, entry | {"profiling_name": "nccl:coalesced"}]
        entries = [entry | {"record_id": index} for index, entry in enumerate(entries)]
        return dump | {"entries": entries[rank:], "pg_status": {}}

    call = Call(operation, pair=(0, 1) if operation == "send" else ())
    report = analyze(rewrite(Job(NCCL, [[0, 1]]).repeat([call], 3).write(tmp_path), batch))
    assert (report["findings"], report["collectives"]) == ([], 11 if call.pair else 6)


def as_format_1(dump, rank):
    """One counter for collectives and messages, and no dtypes or statuses."""
    for entry in dump["entries"]:
        entry["seq_id"] = entry.pop("collective_seq_id") + entry.pop("p2p_seq_id")
        del entry["input_dtypes"], entry["output_dtypes"]
    return {"version": "1.5", "pg_config": dump["pg_config"], "entries": dump["entries"]}


def test_old_formats_that_number_messages_too_are_counted_afresh(tmp_path):
    step = [Call("send", pair=(0, 1)), Call("all_reduce"), Call("all_gather")]
    job = Job(NCCL, [[0, 1, 2]]).repeat(step, 4).run(Call("all_reduce"), rank2={"size": 5})
    assert findings(rewrite(job.write(tmp_path / "whole"), as_format_1)) == [
        ("error", "mismatch", [2])
    ]
    report = analyze(rewrite(job.write(tmp_path / "wrapped", ring=6), as_format_1))
    assert report["findings"] == []
    assert "members number them differently" in report["limitations"][0]


def test_the_first_format_was_a_bare_list(tmp_path):
    def as_list(dump, rank):
        kept = ["record_id", "pg_id", "seq_id", "input_sizes", "output_sizes", "state", "retired"]
        return [
            {key: entry[key] for key in [*kept, "frames", "profiling_name"]}
            | {"time_created_us": entry["time_created_ns"] // 1000}
            for entry in as_format_1(dump, rank)["entries"]
        ]

    assert findings(rewrite(mismatched_job().write(tmp_path), as_list)) == [
        ("error", "mismatch", [1])
    ]


def test_groups_that_share_a_name_are_told_apart_by_their_members(tmp_path):
    def share_name(dump, rank):
        dump["pg_config"]["1"] = dump["pg_config"].pop("1" if rank < 2 else "2")
        for entry in dump["entries"]:
            entry["process_group"] = ("1", "split")

    job = Job(NCCL, [[0, 1, 2, 3], [0, 1], [2, 3]])
    job.repeat([Call("all_reduce", 1), Call("all_gather", 2)], 3)
    assert findings(rewrite(job.write(tmp_path), share_name)) == []


def test_a_group_that_is_made_again_is_not_matched_with_its_earlier_life(tmp_path):
    def remake(dump, rank):
        for entry in dump["entries"][3:]:
            entry["collective_seq_id"] -= 3

    job = Job(NCCL, [[0, 1, 2]]).repeat([Call("all_gather")], 3).repeat([Call("all_reduce")], 2)
    assert findings(rewrite(job.write(tmp_path / "healthy"), remake)) == []
    job.run(Call("all_reduce"), rank0={"size": 5})
    assert findings(rewrite(job.write(tmp_path / "faulty"), remake)) == [("error", "mismatch", [0])]
