"""The kit for one GPU. Only the rehearsal loads PyTorch."""

import json
import os
import random
import shutil
import subprocess
import sys
import tarfile

import pytest
from gpu import results
from gpu.facts import FACTS
from shim.harness import BUILD, GPULESS, REPO, build_setting, is_running

KIT = REPO / "build/gpu-kit"
# Its child leaves the session and ignores SIGTERM, and a grandchild is orphaned at once.
STUCK_JOB = """
import os, signal, time
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork():
        os._exit(0)
open(f"pid.{os.getpid()}", "w")
time.sleep(1000)
"""
RUN_STUCK_JOB = """
import pathlib, sys, time
from gpu import processes, runner
processes.adopt_orphans()
processes.DEBUGGER_S = 0
machine = runner.Runner(patience=1)
machine.deadline = time.monotonic() + 1000
assert machine.run_job([sys.executable, "-c", sys.argv[1]], pathlib.Path.cwd(), 2) is None
"""

pytestmark = pytest.mark.skipif(
    bool(build_setting("LOCKSTEP_SANITIZE")), reason="Python is not instrumented"
)


def run(*command, cwd=None, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    command = ["--rehearse", "--only", "readme,send-alone", "--out", out]
    return run(REPO / "scripts/test-gpu", *command, LOCKSTEP_BUILD_DIR=BUILD), out


def test_the_packed_kit_names_the_rank_line_and_key(rehearsal):
    done, out = rehearsal
    assert done.returncode == 0, done.stdout + done.stderr
    summary = (out / "first.txt").read_text()
    assert "on the stand-in" in summary and "first: 1 passed" in summary
    assert "rank 1 skipped the all_reduce of 'roi_acc' at train.py:" in summary
    assert "probes: 1 confirmed" in (out / "probes.txt").read_text()
    with tarfile.open(out / "first.tar.gz") as archive:
        names = set(archive.getnames())
    kept = {"commands.txt", "output.txt", "report.json", "trace/findings.jsonl"}
    assert {"first/machine/machine.json", *(f"first/readme/{name}" for name in kept)} <= names


def test_each_fact_has_its_probe(rehearsal):
    _, *names = run(GPULESS, KIT / "build/bin/probes").stderr.splitlines()
    probed = sorted(fact.name for fact in FACTS if not fact.out_of_reach)
    assert [name.strip() for name in names] == probed


def test_an_older_glibc_is_refused(rehearsal, tmp_path):
    shutil.copytree(KIT, tmp_path / "kit")
    (tmp_path / "kit/kit.json").write_text(json.dumps({"glibc": "2.100"}))
    done = run(tmp_path / "kit/run", cwd=tmp_path)
    assert done.returncode == 2 and "needs glibc 2.100" in done.stderr


def test_checks_that_are_not_reached_are_listed(rehearsal, tmp_path):
    assert run(KIT / "run", "driver", "--within", "1", OUT=tmp_path).returncode == 1
    assert "NOT RUN       fault-in-kernel" in (tmp_path / "driver.txt").read_text()


def test_a_job_that_hangs_leaves_stacks_and_no_process(tmp_path):
    done = run(
        sys.executable, "-c", RUN_STUCK_JOB, STUCK_JOB, cwd=tmp_path, PYTHONPATH=REPO / "tests"
    )
    assert done.returncode == 0, done.stderr
    pids = [int(path.suffix[1:]) for path in tmp_path.glob("pid.*")]
    assert len(pids) == 2 and not any(map(is_running, pids))
    assert all((tmp_path / f"stacks.{pid}.txt").exists() for pid in pids)
    assert (tmp_path / "output.txt").read_text().count("<module>") == 2


def test_a_full_archive_keeps_what_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "ARCHIVE_BYTES", 500_000)
    for name, size in ("passed", 200_000), ("failed", 400_000):
        (tmp_path / "part" / name).mkdir(parents=True)
        (tmp_path / "part" / name / "trace").write_bytes(random.Random(size).randbytes(size))
    results.write_archive(tmp_path / "part.tar.gz", tmp_path / "part", [tmp_path / "part/failed"])
    with tarfile.open(tmp_path / "part.tar.gz") as archive:
        assert archive.getnames() == ["part/failed/trace", "part/left-out.txt"]
        assert archive.extractfile("part/left-out.txt").read() == b"passed/trace\n"
