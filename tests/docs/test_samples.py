"""The sample output in the manual is what lockstep prints today."""

import shutil
from pathlib import Path

import pytest
from attach.jobs import lockstep as run_lockstep
from docs.pages import PAGES, SAMPLE, with_fresh_samples
from e2e.product import ABORTED, torchrun
from shim.harness import REPO, wait_for

JOBS = Path(__file__).parent / "jobs"
WITH_SAMPLES = [page for page in PAGES if "\n<!-- sample" in page.read_text()]


def shown_after(command, page):
    """The output that the page shows for the command that starts so."""
    samples = SAMPLE.finditer((REPO / page).read_text())
    (sample,) = (sample for sample in samples if (sample["shown"] or "").startswith(command))
    return sample[0].removeprefix(sample["head"]).removesuffix("```")


@pytest.mark.parametrize("page", WITH_SAMPLES, ids=lambda page: page.name)
def test_the_samples_are_up_to_date(page, recordings):
    text = page.read_text()
    assert len(SAMPLE.findall(text)) == text.count("\n<!-- sample"), "a comment has no code block"
    assert text == with_fresh_samples(text, recordings), "run scripts/renew-docs"


def test_a_stale_sample_is_noticed(recordings):
    text = (REPO / "README.md").read_text()
    stale = text.replace("error: rank 1 skipped", "error: rank 2 skipped")
    assert stale != text == with_fresh_samples(stale, recordings)


def test_the_readmes_run_prints_its_sample(lockstep, tmp_path):
    shutil.copy(REPO / "docs/examples/train.py", tmp_path)
    run = lockstep("run", "--on-fault", "abort", "--", *torchrun(3, "train.py")).finish(ABORTED)
    lines = shown_after("lockstep run", "README.md").splitlines()
    # The first report can come before the last rank's call, and then its table is narrower.
    table = [line for line in lines if line.lstrip(" >")[:1].isdigit() or "  call  " in line]
    assert [line for line in lines if line not in table and line not in run.stderr] == []


def test_the_readmes_attach_prints_its_sample(start, tmp_path):
    shutil.copy(REPO / "docs/examples/train.py", tmp_path)
    job = start(*torchrun(3, "train.py"))
    sample = shown_after("lockstep attach", "README.md")
    wait_for(lambda: run_lockstep("attach", job.process.pid).stdout.startswith(sample))


def test_the_guard_raises_its_sample(lockstep, tmp_path):
    shutil.copy(JOBS / "wrong_sum.py", tmp_path / "train.py")
    run = lockstep("run", "--guard", "--", *torchrun(3, "train.py")).finish(1)
    assert " ".join(shown_after("lockstep run", "docs/guard.md").split()) in run.stderr
