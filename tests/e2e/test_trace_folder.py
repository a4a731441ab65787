"""A trace folder that hangs, fills up, is deleted or is used again."""

import json
import resource
import shutil
import signal
import subprocess

import pytest
from e2e.product import ABORTED, STEPS_SOURCE, analyze, await_calls, collector_of
from shim.harness import wait_for


@pytest.fixture(scope="module")
def hung_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("programs") / "hung_disk.so"
    source = STEPS_SOURCE.with_name("hung_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


def logged(folder):
    return [json.loads(line) for line in (folder / "findings.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("folder_exists", [True, False])
def test_a_hung_disk_delays_no_finding_or_abort_and_loses_nothing(
    lockstep, steps, tmp_path, hung_disk, folder_exists
):
    if folder_exists:
        (tmp_path / "t").mkdir()
    (tmp_path / "hung").touch()
    job = [
        "sh",
        "-c",
        'trap "echo aborted; cat; exit" TERM; "$@" & wait',
        "sh",
        *steps,
        3,
        9,
        "skip",
    ]
    options = ["--trace-dir", "t", "--on-fault", "abort", "--abort-grace", "1h"]
    run = lockstep("run", *options, "--", *job, LD_PRELOAD=hung_disk).await_output("aborted")
    assert "error: rank 1 skipped" in run.stderr
    (tmp_path / "hung").unlink()
    await_calls(tmp_path / "t", 27)
    assert "incomplete" not in run.finish(ABORTED).stderr
    assert analyze(tmp_path / "t")["findings"] == logged(tmp_path / "t")[-1:]


def test_a_disk_that_never_answers_holds_up_no_signal_and_no_exit(lockstep, tmp_path, hung_disk):
    (tmp_path / "hung").touch()
    job = ["sh", "-c", "echo ready; exec sleep 600"]
    run = lockstep("run", "--trace-dir", "t", "--", *job, LD_PRELOAD=hung_disk)
    run.await_output("ready").signal(signal.SIGTERM).finish(128 + signal.SIGTERM)
    assert "the trace is incomplete: cannot write it: the disk does not answer" in run.stderr


def test_a_disk_that_is_full_for_a_while_loses_nothing(lockstep, steps, tmp_path):
    run = lockstep("run", "--trace-dir", "t", "--", *steps, 3, 200, "pause", STEPS_LINGER=1)
    await_calls(tmp_path / "t", 27)
    (part,) = tmp_path.glob("t/*.lockstep")
    collector = collector_of(run)
    # It is reached in the middle of a block.
    resource.prlimit(collector, resource.RLIMIT_FSIZE, (part.stat().st_size + 500, -1))
    run.type_line().await_output("the trace is kept in memory until it can be written")
    resource.prlimit(collector, resource.RLIMIT_FSIZE, (-1, -1))
    assert "incomplete" not in run.finish().stderr
    report = analyze(tmp_path / "t")
    assert (report["collectives"], report["limitations"]) == (1800, [])


def test_a_deleted_folder_is_reported_and_made_again(lockstep, steps, tmp_path):
    job = ["sh", "-c", 'echo ready; read line; exec "$@"', "sh", *steps, 3, 9, "skip"]
    run = lockstep("run", "--trace-dir", "t", "--on-fault", "abort", "--", *job)
    wait_for(lambda: list(tmp_path.glob("t/*.lockstep")))
    # The folder may be made again as soon as its first file has gone.
    shutil.rmtree((tmp_path / "t").rename(tmp_path / "gone"))
    run.await_output("the trace is incomplete: it was deleted").finish(ABORTED)
    assert [each["kind"] for each in analyze(tmp_path / "t")["findings"]] == ["skipped"]
    assert logged(tmp_path / "t")[-1]["kind"] == "skipped"


def test_a_requeued_job_goes_on_with_new_ids(lockstep, steps, tmp_path):
    options = ["--trace-dir", "t", "--on-fault", "abort", "--exec", "cat >hooked"]
    ids = []
    for _ in range(2):
        lockstep("run", *options, "--", *steps, 3, 9, "skip").finish(ABORTED)
        ids.append(logged(tmp_path / "t")[-1]["id"])
        assert json.loads((tmp_path / "hooked").read_text())["id"] == ids[-1]
    assert ids[0] < ids[1]
