"""Opens the HTML report in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from reports.command import lockstep

HOSTILE = "</script></pre></noscript><!--<script><img src=x onerror=alert(1)>\"'&lt;{data}"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs chromium, which scripts/setup --tests installs")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser, tmp_path):
    """Fails the test if the page asks for another file, opens a dialog or logs anything."""
    report = tmp_path / "report.html"
    pages, surprises = [], []

    def open_report(folder, status=1, **options):
        lockstep("analyze", folder, "-o", report, status=status)
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("request", lambda it: it.url == report.as_uri() or surprises.append(it.url))
        for event in ["console", "pageerror", "dialog"]:
            page.on(event, lambda it: surprises.append(str(it)))
        page.goto(report.as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert surprises == []


def lanes_of(page):
    timeline = json.loads(page.locator("#data").text_content())["timeline"]
    return {lane["ranks"]: lane["calls"] for lane in timeline["bands"][0]["lanes"]}


def test_it_opens_on_the_cause_and_shows_the_evidence(open_page, trace):
    page = open_page(trace("skip"))
    expect(page.locator("h1")).to_have_text(
        "rank 13 skipped the all_reduce of 'acme-key' at train.py:30 (step=12)"
    )
    expect(page.locator(".status")).to_contain_text("rank 13 is on acme-host1")
    marked = page.locator(".aligned .marked")
    expect(marked).to_be_in_viewport()
    expect(marked.locator("code")).to_have_text(
        ["all_reduce float32[1] 'acme-key'", "all_reduce float32[1000]"]
    )
    expect(page.locator(".entries")).to_contain_text("acme-source(30)")
    expect(page.locator(".graph .culprit strong")).to_have_text("rank 13")
    expect(page.locator(".stacks summary")).to_have_text(
        ["ranks 0-15", "rank 13", "ranks 0-12,14,15"]
    )
    expect(page.locator("#waiting tbody td")).to_have_text(["rank 2", "acme-host0", "26.0 ms", ""])

    # The two hosts' clocks are 3 s apart.
    lanes = lanes_of(page)
    assert list(lanes) == ["ranks 0,1,3-12,14,15", "rank 2", "rank 13"]
    assert lanes["rank 13"][-1][0] == lanes["rank 2"][-1][0]


def test_a_deadlock_is_drawn_as_a_cycle(open_page, trace):
    page = open_page(trace("deadlock"))
    expect(page.locator(".graph .box")).to_contain_text(
        ["waits for ranks 0-11,13", "waits for ranks 12,14,15"]
    )
    expect(page.locator(".graph .arrow")).to_have_count(2)


def test_a_healthy_job_gets_its_overview_in_either_theme_and_on_a_phone(open_page, trace):
    page = open_page(trace("none"), 0, color_scheme="dark", viewport={"width": 380, "height": 700})
    expect(page.locator("h1")).to_have_text("No fault in 960 calls by 16 ranks")
    expect(page.locator("#traffic")).to_contain_text("768.0 kB")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 24)")
    page.get_by_role("button", name="Dark").press("Enter")
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 245)")


@pytest.mark.parametrize(("ending", "quoted"), [("skip", "key"), ("raise", "message")])
def test_a_jobs_markup_stays_text(open_page, trace, ending, quoted):
    folder = trace(ending, text=HOSTILE)
    page = open_page(folder)
    expect(page.locator("h1")).to_contain_text(f"{HOSTILE}-{quoted}")
    expect(page.locator(".status")).to_contain_text(f"{HOSTILE}-host1")
    for part in [".entries", "#stacks", "#traffic"]:
        expect(page.locator(part)).to_contain_text(f"{HOSTILE}-source")
    assert f"{HOSTILE}-{quoted}" in page.title()
    assert page.locator("img, script").count() == 2

    without_script = open_page(folder, java_script_enabled=False)
    assert f"{HOSTILE}-{quoted}" in without_script.locator("pre").text_content()
    assert without_script.locator("img, script").count() == 2


def test_the_keyboard_reaches_and_works_everything(open_page, trace):
    page = open_page(trace("skip"))
    canvas, detail, span = map(page.locator, ["canvas", ".detail strong", ".tools output"])

    def tab_to(target):
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                return expect(target).to_have_css("outline-style", "solid")
        pytest.fail("Tab never got there")

    def picture():
        return canvas.evaluate("canvas => canvas.toDataURL()")

    tab_to(canvas)
    expect(detail).to_have_text("rank 13, call 39")
    for key, chosen in [
        ("ArrowLeft", "rank 13, call 38"),
        ("ArrowUp", "rank 2, call 38"),
        ("Home", "rank 2, call 1"),
        ("ArrowRight", "rank 2, call 2"),
    ]:
        page.keyboard.press(key)
        expect(detail).to_have_text(chosen)
    page.keyboard.press("0")
    expect(span).to_have_text("3.3 s of 3.3 s")
    for key, shown in [("+", "1.7 s"), ("+", "847.6 ms"), ("Shift+ArrowRight", "847.6 ms")]:
        before = picture()
        page.keyboard.press(key)
        expect(span).to_have_text(f"{shown} of 3.3 s")
        assert picture() != before

    tab_to(page.locator(".stacks summary").first)
    page.keyboard.press("Enter")
    expect(page.locator(".stacks .frame").first).to_be_hidden()


def test_the_mouse_chooses_a_call_and_zooms(open_page, trace):
    page = open_page(trace("skip"))
    canvas, span = page.locator("canvas"), page.locator(".tools output")
    canvas.click(position={"x": canvas.bounding_box()["width"] - 5, "y": 91})
    expect(page.locator(".detail strong")).to_have_text("rank 2, call 39")
    before = span.text_content()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    expect(span).not_to_have_text(before)


def test_4096_ranks_that_agree_are_folded(open_page, trace, tmp_path):
    page = open_page(trace("skip", ranks=4096, steps=4))
    assert (tmp_path / "report.html").stat().st_size < 200_000
    expect(page.locator("h1")).to_contain_text("rank 4093 skipped")
    expect(page.locator(".band")).to_contain_text(["default", "4092-4095", "1,022 more groups"])


def test_4096_ranks_that_all_differ_stay_under_5_mb(open_page, trace, tmp_path):
    page = open_page(trace("scatter", ranks=4096, steps=1, text="<" * 300), status=0)
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    expect(page.locator(".band").first).to_contain_text("4,088 ranks not shown")
    expect(page.locator("#stacks")).to_contain_text("Elsewhere: ranks 12-4095")
