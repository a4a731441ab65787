"""Logs as they arrive: piped, packed, beside other files, damaged, or past a limit."""

import gzip
import json
import os
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from dumps.recorder import EPOCH_S, NCCL, Call, Job, mismatched_job
from e2e.product import LOCKSTEP, PATIENCE_S, analyze
from logs.printing import BANNER, Torch, nccl_job, pid_of, py_spy
from logs.stories import FOUR, KILLED, NEW, OOM, SILENT, STORIES, but
from logs.test_evidence import gist, save

TRACE = Path(__file__).parent.parent / "fixtures/format-1/collector"
TEXT = "\n".join(SILENT).encode()


def run(*arguments, **options):
    command = [LOCKSTEP, "analyze", *arguments]
    return subprocess.run(command, capture_output=True, timeout=PATIENCE_S, **options)


def refusal(path):
    done = run(path)
    assert done.returncode == 2
    return done.stderr.decode()


def pack(archive, *files, mode="w:gz", form=tarfile.PAX_FORMAT):
    with tarfile.open(archive, mode, format=form) as tar:
        for file in files:
            tar.add(file, "long folder " * 10 + "/" + file.name)
    return archive


@pytest.mark.parametrize("data", [TEXT, gzip.compress(TEXT[:500]) + gzip.compress(TEXT[500:])])
@pytest.mark.parametrize("name", ["-", "/dev/stdin"], ids=["dash", "device"])
def test_stdin(data, name):
    done = run(name, "--format", "json", input=data)
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["culprits"]) == (1, [5])


@pytest.mark.parametrize(
    ("mode", "form"), [("w", tarfile.GNU_FORMAT), ("w:gz", tarfile.PAX_FORMAT)]
)
def test_tar(tmp_path, mode, form):
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(TEXT[:2000]))
    (tmp_path / "weights").write_bytes(os.urandom(5000))
    files = [tmp_path / "weights", save(tmp_path / "job.log", SILENT)]
    (finding,) = analyze(pack(tmp_path / "t", *files, mode=mode, form=form))["findings"]
    assert finding["culprits"] == [5]
    assert finding["log_lines"][0]["file"].endswith("long folder /job.log")
    assert gist(pack(tmp_path / "t", tmp_path / "a.log.gz", mode=mode, form=form))[0][2] == []


def test_a_cut_archive_is_read_as_far_as_it_goes(tmp_path):
    (tmp_path / "job.gz").write_bytes(gzip.compress(TEXT + os.urandom(9000).hex().encode())[:-999])
    report = analyze(tmp_path)
    assert report["findings"][0]["culprits"] == [5]
    assert "job.gz is cut off" in report["limitations"][0]


def test_limits(tmp_path):
    (tmp_path / "long").write_bytes(b"x" * (9 << 20))
    assert "limit of 8 MiB" in refusal(tmp_path / "long")
    (tmp_path / "bomb").write_bytes(gzip.compress((b"x" * 4000 + b"y" * 60000 + b"\n") * 200) * 90)
    assert "limit of 500 times" in refusal(tmp_path / "bomb")
    (tmp_path / "deep").write_bytes(
        gzip.compress(gzip.compress(gzip.compress(gzip.compress(TEXT))))
    )
    assert "more than 3 deep" in refusal(tmp_path / "deep")
    (tmp_path / "wide").write_bytes(TEXT.decode().encode("utf-16"))
    assert "iconv" in refusal(tmp_path / "wide")
    save(tmp_path / "job.log", SILENT)
    report = analyze(tmp_path)
    assert (report["findings"][0]["culprits"], len(report["limitations"])) == ([5], 4)


def test_a_log_that_tells_of_nothing(tmp_path):
    assert "no log with a line from PyTorch" in refusal(save(tmp_path / "notes", ["step 1"]))
    done = run(save(tmp_path / "job.log", [BANNER, "step 1"]))
    assert done.returncode == 0 and b"lockstep attach" in done.stdout


def test_only_the_last_calls_are_kept(tmp_path):
    report = analyze(save(tmp_path / "job.log", nccl_job(2, 5000)))
    assert (report["verdict"], report["collectives"]) == ("ok", 10000)
    assert "only each communicator's last were compared" in report["limitations"][0]


def test_reports_beside_the_log_are_not_read_as_logs(tmp_path):
    save(tmp_path / "job.log", SILENT)
    before = analyze(tmp_path)
    for name in ("report.txt", "report.json", "report.html"):
        run(tmp_path / "job.log", "-o", tmp_path / name)
    assert analyze(tmp_path) == before
    assert b"Watchdog caught" in (tmp_path / "report.html").read_bytes()


@pytest.mark.parametrize("form", ["text", "json", "html"])
def test_redaction(tmp_path, form):
    secret = NEW.traceback(1, "ValueError: hunter2 \x07") + NEW.torchrun(FOUR, 1, 1)
    for lines in (secret, STORIES["network"].lines):
        log = save(tmp_path / "private.log", lines)
        plain = run(log, "--format", form).stdout
        assert b"private.log" in plain and b"\x07" not in plain
        redacted = run(log, "--format", form, "--redact").stdout
        assert b"log 1" in redacted
        for word in (b"hunter2", b"private", b"gpu-", b"192.0.2", b"/srv", b"work(batch)"):
            assert word not in redacted


def on_the_day_of_the_dumps(lines):
    day = time.strftime("%m%d", time.gmtime(EPOCH_S))
    return [line.replace("E301 ", f"E{day} ").replace("0301 ", f"{day} ") for line in lines]


def hung_without_dump_of_rank_2(folder):
    job = Job(NCCL, [list(FOUR)]).repeat([Call("all_reduce")], 6)
    job.stop(2)
    job.repeat([Call("all_reduce")], 1).write(folder)
    (folder / "rank_2").unlink()
    return NEW.timeouts(but(FOUR, 2), number=7)


def test_the_log_says_what_the_dumps_cannot(tmp_path):
    folder = tmp_path / "run"
    timeouts = hung_without_dump_of_rank_2(folder)
    assert gist(folder) == [("warning", "stalled", [], [0, 1, 3])]
    save(folder / "job.log", on_the_day_of_the_dumps(timeouts))
    assert gist(folder) == [("error", "stalled", [], [0, 1, 3])]
    save(folder / "job.log", on_the_day_of_the_dumps(timeouts + NEW.torchrun(FOUR, 0)))
    assert gist(folder) == [("error", "stalled", [2], [0, 1, 3])]
    save(folder / "job.log", on_the_day_of_the_dumps(NEW.traceback(2, OOM) + timeouts))
    assert gist(folder) == [("error", "exited", [2], [0, 1, 3])]
    assert gist(pack(tmp_path / "run.tgz", *folder.iterdir())) == gist(folder)


def test_the_dumps_say_what_the_log_cannot(tmp_path):
    job = Job(NCCL, [list(FOUR)]).repeat([Call("all_reduce")], 6)
    for rank in FOUR:
        job.post(rank, Call("all_reduce", dtype="Long" if rank == 1 else "Float"))
    job.write(tmp_path)
    save(tmp_path / "job.log", on_the_day_of_the_dumps(NEW.timeouts(FOUR, number=7)))
    (finding,) = analyze(tmp_path)["findings"]
    assert (finding["kind"], finding["culprits"]) == ("mismatch", [1])
    assert finding["log_lines"][0]["text"].startswith("[rank1]")


def test_a_stray_log_changes_no_finding(tmp_path):
    for records in (mismatched_job().write(tmp_path / "dumps"), TRACE):
        alone = analyze(records)
        assert analyze(records, save(tmp_path / "notes", ["step 1", BANNER])) == alone
        for lines in (SILENT, KILLED, Torch("1.13").timeouts([0, 1])):
            report = analyze(records, save(tmp_path / "old.log", lines))
            assert "old.log tells of a failure, but was not used" in " ".join(report["limitations"])
            assert report | {"limitations": []} == alone | {"limitations": []}


def test_the_log_tells_of_the_end_that_a_trace_lacks(tmp_path):
    """The files of rank 1 were not copied."""
    for path in (TRACE.parent / "senders").iterdir():
        if "8714" not in path.name:
            shutil.copy(path, tmp_path)
    alone = analyze(tmp_path)
    assert not any(finding["culprits"] for finding in alone["findings"])
    log = "\n".join(NEW.torchrun(range(3), 1, -9))
    for rank in range(3):
        log = log.replace(str(pid_of(rank)), str(8713 + rank))
    save(tmp_path / "job.log", [log])
    for options in [], ["--redact"]:
        report = analyze(tmp_path, *options)
        (finding,) = [each for each in report["findings"] if each["severity"] == "error"]
        assert (report["verdict"], finding["culprits"]) == ("fault", [1])
        assert "SIGKILL" in finding["summary"] and finding["log_lines"]
        assert report["collectives"] == alone["collectives"]
    assert b"SIGKILL" in run(tmp_path, "--format", "html").stdout

    shutil.copytree(TRACE.parent / "senders", tmp_path, dirs_exist_ok=True)
    (finding,) = analyze(tmp_path)["findings"]
    assert finding["kind"] == "skipped" and finding["log_lines"]


def test_stack_dumps(tmp_path):
    waiting = ["all_reduce (torch/distributed/distributed_c10d.py:9)", "step (fit.py:41)"]
    reading = ["read_shard (data.py:7)", "step (fit.py:38)"]
    for rank in FOUR:
        save(tmp_path / f"rank{rank}.txt", py_spy(rank, *(reading if rank == 2 else waiting)))
    (finding,) = analyze(tmp_path)["findings"]
    assert finding["culprits"] == [2] and "data.py:7" in finding["summary"]

    nameless = [
        line for path in sorted(tmp_path.iterdir()) for line in path.read_text().split("\n")
    ]
    (finding,) = analyze(save(tmp_path / "stacks", nameless))["findings"]
    assert finding["culprits"] == [] and "pid 5002 is at data.py:7" in finding["summary"]
    # The launcher's lines give each pid's rank.
    log = save(tmp_path / "job.log", NEW.timeout(0) + NEW.torchrun(FOUR, 0))
    assert analyze(tmp_path / "stacks", log)["findings"][0]["culprits"] == [2]
