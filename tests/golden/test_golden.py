"""Replays a stored trace of every job in tests/jobs. scripts/renew-golden renews them."""

import functools

import pytest
from golden.recordings import FOLDER, render, replay, report_path, trace_path
from jobs.answers import KNOWN_WRONG, all_cases, judge

CASES = all_cases()


@functools.cache
def replayed(name):
    assert trace_path(CASES[name]).exists(), f"run scripts/renew-golden --record {name}"
    return replay(CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_the_report_is_the_expected_one(name):
    expected = report_path(CASES[name]).read_text()
    assert render(replayed(name)) == expected, "if the change is meant, run scripts/renew-golden"


@pytest.mark.parametrize("name", CASES)
def test_the_report_gives_the_answer(name, request):
    if CASES[name].is_known_wrong:
        request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))
    replayed_job = replayed(name)
    assert judge(CASES[name], replayed_job.report, replayed_job.run_status) == []


@pytest.mark.parametrize("name", CASES)
def test_folded_records_give_the_same_findings(name):
    def gist(report):
        fields = "kind", "severity", "grounds", "culprits", "waiting", "decision", "step"
        return [[finding[field] for field in fields] for finding in report["findings"]]

    full, folded = replayed(name).report, replay(CASES[name], folded=True).report
    assert folded["collectives"] == full["collectives"]
    # A stored trace cannot be asked for the counts of an all_to_all.
    if any("which expects" in finding["summary"] for finding in full["findings"]) and any(
        "disagree on the counts" in limitation for limitation in folded["limitations"]
    ):
        return
    assert gist(folded) == gist(full)


def test_no_job_has_a_slowdown():
    assert [name for name in CASES if replayed(name).report["slowdowns"]] == []


def test_the_files_and_the_lists_agree_with_the_jobs():
    wanted = {path(CASES[name]) for name in CASES for path in (trace_path, report_path)}
    assert {*FOLDER.glob("*/*.tar.xz"), *FOLDER.glob("*/*.txt")} == wanted
    assert KNOWN_WRONG.issubset(CASES[name].script.stem for name in CASES)
