"""Replays a stored trace of every job in tests/jobs. scripts/renew-golden renews them."""

import functools

import pytest
from golden.recordings import FOLDER, render, replay, report_path, trace_path
from jobs.answers import all_cases, judge

CASES = all_cases()

# What lockstep gets wrong today. A job that becomes right fails until it is taken off this list.
KNOWN_WRONG = set()


@functools.cache
def replayed(name):
    assert trace_path(CASES[name]).exists(), f"run scripts/renew-golden --record {name}"
    return replay(CASES[name])


@pytest.mark.parametrize("name", [name for name in CASES if trace_path(CASES[name]).exists()])
def test_the_report_is_the_expected_one(name):
    expected = report_path(CASES[name]).read_text()
    assert render(replayed(name)) == expected, "if the change is meant, run scripts/renew-golden"


@pytest.mark.parametrize("name", CASES)
def test_the_report_gives_the_answer(name, request):
    if name in KNOWN_WRONG:
        request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))
    replayed_job = replayed(name)
    assert judge(CASES[name], replayed_job.report, replayed_job.run_status) == []


def test_nothing_is_kept_of_a_job_that_is_gone():
    wanted = {path(case) for case in CASES.values() for path in (trace_path, report_path)}
    assert {*FOLDER.glob("*/*.tar.xz"), *FOLDER.glob("*/*.txt")} - wanted == set()
    assert KNOWN_WRONG - CASES.keys() == set()
