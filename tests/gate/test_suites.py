"""lockstep as a gate around a pytest suite."""

import os
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from e2e.product import LOCKSTEP, PYTHON, Command, analyze, collector_of

SUITE = Path(__file__).parent / "programs/short_worlds.py"
POOLED = "short_worlds.py::test_world[100]"
OWN_RANKS = 'short_worlds.py::TestOwnRanks::test_reduction[a<b>&"c"::d]'


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """200 correct worlds, but for a fault in pooled workers and one in a test's own ranks."""
    folder = tmp_path_factory.mktemp("suite")
    (folder / SUITE.name).write_text(SUITE.read_text())
    run = [LOCKSTEP, "run", "--trace-dir", "trace", "--fail-on", "error", "--"]
    command = Command(
        [*run, PYTHON, "-m", "pytest", "-q", SUITE.name], folder, "run", {"FAULTS": 1}
    )
    yield command.finish(None), folder / "trace"
    command.kill()


def junit(*arguments):
    done = subprocess.run([LOCKSTEP, "analyze", "--format=junit", *arguments], capture_output=True)
    (root,) = ElementTree.fromstring(done.stdout)
    cases = {(case.get("classname"), case.get("name")): case for case in root}
    assert int(root.get("tests")) == len(cases)
    assert int(root.get("failures")) == len(root.findall("*/failure"))
    assert done.returncode == (root.get("failures") != "0")
    return cases


def test_a_suite_that_passes_fails_the_gate(suite):
    command, _ = suite
    assert "202 passed" in command.stdout
    assert command.process.returncode == 1
    assert "--fail-on error: exiting with 1" in command.stderr
    assert command.stderr.count("lockstep: error") == 1
    assert "unchecked" not in command.stderr


def test_only_the_planted_faults_are_found_each_in_its_test(suite):
    report = analyze(suite[1])
    found = [
        (each["severity"], each["test"], each["last_trusted_step"]) for each in report["findings"]
    ]
    assert found == [("error", OWN_RANKS, 1), ("warning", POOLED, 4)]
    assert f"It happened in the test {POOLED}" in suite[0].stderr
    assert re.search(
        r"and ranks 0,2( of world \d+)? the other way round \(step=5\)", suite[0].stderr
    )
    assert "The last step that can be trusted is step=4." in suite[0].stderr


def test_junit_names_cases_as_pytest_does(suite):
    cases = junit(suite[1])
    failure = cases["short_worlds.TestOwnRanks", 'test_reduction[a<b>&"c"::d]'].find("failure")
    assert "op max" in failure.get("message")
    assert "dist.all_reduce(" in failure.text
    assert "'accuracy'" in cases["short_worlds", "test_world[100]"].findtext("system-out")
    assert (
        junit("--strict", suite[1])["short_worlds", "test_world[100]"].find("failure") is not None
    )


def test_redaction_covers_tests_and_steps(suite):
    findings = analyze("--redact", suite[1])["findings"]
    assert sorted((each["test"], each["last_trusted_step"]) for each in findings) == [
        ("<test 1>", None),
        ("<test 2>", None),
    ]
    text = "".join(
        ElementTree.tostring(case, "unicode") for case in junit("--redact", suite[1]).values()
    )
    assert not any(secret in text for secret in ("test_world[", "TestOwnRanks", "step="))


def test_any_bytes_in_an_inherited_name_give_valid_xml(lockstep, steps, tmp_path):
    name = os.fsdecode(b"t.py::test[\x1b[2J\xff\xef\xbf\xbf]]>] (call)")
    options = ["--trace-dir", "t", "--on-fault", "abort", "--fail-on", "error"]
    lockstep("run", *options, "--", *steps, 3, 6, "skip", PYTEST_CURRENT_TEST=name).finish(86)
    assert ("t", "test[\\x1b[2J\ufffd\ufffd]]>]") in junit(tmp_path / "t")


@pytest.mark.parametrize(("level", "status"), [("error", 0), ("warning", 0), ("note", 1)])
def test_a_finding_fails_from_its_level_on(lockstep, steps, level, status):
    # Ranks that are all ended from outside get a note.
    script = 'timeout -s TERM 600 "$@" <&0 & echo "job $!"; wait'
    words = ["bash", "-c", script, "bash", *steps, 2, 6, "pause"]
    command = lockstep("run", "--fail-on", level, "--", *words).await_output("pausing")
    os.killpg(int(command.stdout.partition("job ")[2].split()[0]), signal.SIGTERM)
    assert "note: the job was ended" in command.finish(status).stderr


def test_the_jobs_own_code_wins(lockstep, steps):
    lockstep("run", "--fail-on", "note", "--", *steps, 2, 3).finish(0)
    lockstep("run", "--fail-on", "note", "--", "sh", "-c", "exit 7").finish(7)


def test_an_unchecked_job_does_not_pass(lockstep, steps):
    command = lockstep("run", "--fail-on", "error", "--", *steps, 2, 6, "pause")
    os.kill(collector_of(command.await_output("pausing")), signal.SIGKILL)
    assert "because its calls went unchecked" in command.finish(1).stderr


def test_the_gate_cannot_be_asked_of_another_collector(lockstep):
    options = ["--fail-on", "error", "--collector", "ipc://absent"]
    assert "excludes" in lockstep("run", *options, "--", "true").finish(2).stderr
