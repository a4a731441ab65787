import os

import pytest
from reports.command import calls_in, lockstep


def test_filters_combine_and_positions_are_those_of_the_report(trace):
    filters = ["--rank", "12-13", "--group", "default", "--position", "38-"]
    done = lockstep("show", trace("skip"), *filters, env={**os.environ, "TZ": "UTC"})
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "rank group position entered took call site labels",
        "12 default 38 08:00:03.254000 2.0 ms all_reduce float32[1] train.py:30 "
        "name='loss' step=12",
        "12 default 39 08:00:03.254100 pending 3.0 s all_reduce float32[1] train.py:30 "
        "name='acme-key' step=12",
        "13 default 38 08:00:03.254000 2.0 ms all_reduce float32[1] train.py:30 "
        "name='loss' step=12",
        "13 default 39 08:00:03.254100 pending 3.0 s all_reduce float32[1000] train.py:20 step=12",
    ]


def test_a_json_line_has_every_field(trace):
    assert calls_in(trace("none"), "--rank", "5", "--group", "2", "--position", "4") == [
        {
            "job": "acme-job",
            "attempt": 0,
            "rank": 5,
            "world": 1,
            "host": "acme-host0",
            "sequence": 7,
            "group": "2",
            "group_label": "2",
            "group_id": 2,
            "channel": "collective",
            "position": 4,
            "operation": "all_gather",
            "dtype": "float32",
            "count": 256,
            "shape": None,
            "bytes": 1024,
            "reduction": None,
            "root": None,
            "peer": None,
            "in_backward": False,
            "state": "finished",
            "entered_at": 1_800_000_000.023,
            "seconds": 0.002,
            "file": "/acme-folder/train.py",
            "line": 10,
            "function": "step",
            "labels": {"step": 1},
            "callers": [{"file": "/acme-folder/train.py", "line": 90, "function": "main"}],
        }
    ]


def test_a_listing_of_several_pages_has_each_call_once_and_in_its_ranks_order(trace):
    lines = lockstep("show", trace("none", ranks=4, steps=5500), "--group", "0,1").stdout
    positions = {}
    for rank, group, position, _ in (line.split(None, 3) for line in lines.splitlines()):
        if rank != "rank":
            positions.setdefault((rank, group), []).append(int(position))
    assert lines.count("position") == 2
    assert positions == {
        (rank, group): list(range(1, per_step * 5500 + 1))
        for rank in "0123"
        for group, per_step in [("default", 3), ("1", 2)]
    }


def test_a_jobs_text_cannot_steer_the_terminal_or_break_a_line(trace):
    text = 'a\x1b[2J\n"\\é'
    folder = trace("none", ranks=4, steps=1, text=text)
    assert "name='a\\x1b[2J\\x0a\"\\é-key'" in lockstep("show", folder).stdout
    assert calls_in(folder)[-1]["labels"]["name"] == f"{text}-key"


def test_no_match_says_what_there_is(trace):
    done = lockstep("show", trace("none", ranks=8), "--group", "tp")
    assert done.stdout == ""
    assert "480 calls by ranks 0-7 in these groups: default, 1, 2" in done.stderr


@pytest.mark.parametrize("flag", ["--rank=x", "--rank=5-2", "--rank=-1", "--position=0"])
def test_a_bad_filter_is_refused(tmp_path, flag):
    name, value = flag.split("=")
    assert f"{name}: '{value}' is not a number" in lockstep("show", tmp_path, flag, status=2).stderr
