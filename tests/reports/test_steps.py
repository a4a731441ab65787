"""Slowdowns in the JSON report, on the page and in a diff."""

import json

from playwright.sync_api import expect
from reports.command import lockstep
from reports.test_page import HOSTILE, browser, open_page  # noqa: F401

SUMMARY = "rank 2 held the others up for 1.2 s, 7% of the run, in every step from step 15"


def test_the_report_gives_who_when_and_how_much_and_redacts_it(trace):
    folder = trace("slow", steps=45, text="secret")
    report = json.loads(lockstep("analyze", "--format", "json", folder).stdout)
    (slowdown,) = report["slowdowns"]
    assert (report["verdict"], slowdown["summary"]) == ("ok", SUMMARY)
    assert (slowdown["ranks"], slowdown["hosts"]) == ([2], ["secret-host0"])
    assert (slowdown["lost_seconds"], slowdown["steps"]) == (1.2, [*range(15, 45)])
    for form in ["text", "json", "html"]:
        redacted = lockstep("analyze", "--format", form, "--redact", folder).stdout
        assert SUMMARY in redacted and "secret" not in redacted


def test_a_diff_names_the_slowdown_that_only_b_has(trace):
    even, slow = trace("none", steps=46, folder="a"), trace("slow", steps=45, folder="b")
    assert f"lockstep: slow in B: {SUMMARY}\n" in lockstep("diff", even, slow).stdout
    assert json.loads(lockstep("diff", "--format", "json", slow, slow).stdout)["slowdowns"] == []


def test_the_map_names_one_late_rank_of_many(open_page, trace):  # noqa: F811
    page = open_page(trace("slow", ranks=128, steps=45, text=HOSTILE), status=0)
    expect(page.locator("#slowdowns strong")).to_have_text(SUMMARY)
    expect(page.locator("#steps .note")).to_contain_text("A row shows the latest of 2 ranks.")
    expect(page.locator("#steps .latest")).to_have_text("← rank 2")
    expect(page.locator("#steps .cell")).to_have_count(30)
    page.locator("#steps .cell").first.hover()
    expect(page.locator("#steps .readout")).to_have_text(
        "step 15: 438.0 ms, of which 40.0 ms lost · rank 2 was 40.0 ms late"
    )
