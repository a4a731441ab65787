"""`lockstep watch`, in tmux and in a pipe."""

import os
import re
import shutil
import signal
import socket

import pytest
from e2e.product import ABORTED, STEPS_SOURCE, line_of
from shim.harness import BUILD

HOST = socket.gethostname()
LOSS = f"steps.cc:{line_of(STEPS_SOURCE, '// loss')}"
PAUSED = f"steps.cc:{line_of(STEPS_SOURCE, '// paused')}"
SKIPPED = "rank 1 skipped the all_reduce"
COLOUR = re.compile(r"\x1b\[(\d+;)*3[1-6]m")
OTHER_KEY = "a7" * 32


def test_several_consoles_follow_a_fault_and_outlast_the_collector(tmux, collect, job, address):
    first = tmux.watch(address)
    plain = tmux.watch(address, NO_COLOR=1)
    ancient = tmux.watch(address, TERM="vt100", LC_ALL="C")
    first.shows("cannot be reached; trying again", "q quit")
    collector = collect()
    first.shows("No rank has reported")
    job("alpha", "skip")
    for console in (first, plain, ancient):
        console.shows("FAULT", SKIPPED, LOSS, f"rank 1 on {HOST}", "0-2 wXw", "Enter open")
    assert COLOUR.search(first.screen("-e"))
    assert not COLOUR.search(plain.screen("-e") + ancient.screen("-e"))

    first.press("Enter").shows("ranks 0,2", "> 11 all_reduce int32[1]", "ncclAllReduce(loss")
    first.resize(40, 30).shows("ranks 0,2: all_reduce int32[1]", "rank 1: broadcast int32[16]")
    first.resize(3, 2).resize(132, 40).press("Escape")
    first.until(lambda screen: "wXw" in screen and "q quit" in screen.splitlines()[39])

    collector.signal(signal.SIGTERM).finish()
    plain.shows("has ended", "FAULT", SKIPPED)
    plain.press("Enter").shows("> 11 all_reduce int32[1]")
    plain.press("t").shows("ranks 0-2", "in main")
    plain.press("q").shows("exit 0")

    collect()
    ancient.shows("live:", SKIPPED)


def test_a_quiet_job_shows_who_holds_it_up_and_where(tmux, lockstep, steps, tmp_path):
    (tmp_path / "lockstep-traces/20200101-000000-1").mkdir(parents=True)
    run = lockstep("run", "--", *steps, 3, 9, "pause").await_output("pausing")
    (tmp_path / "lockstep-traces/20200101-000000-1/notes.txt").touch()
    console = tmux.watch()
    console.shows("WAITING", "live: lockstep-traces/", "0-2 w!w", "s for rank 1")
    console.press("Tab", "Enter").shows("Rank 1 (pid", "9 broadcast int32[16]")
    console.press("s").shows("Main thread, blocked in read", PAUSED)
    console.press("Right").shows("Rank 2 (pid", "has waited", "* 10 all_reduce")
    tree = console.press("t").shows("3 ranks sampled", PAUSED)
    assert tree.index("> ") < tree.index(PAUSED) < tree.index("ranks 0,2")
    console.press("7", "Enter").shows("Rank 7 has not been seen")

    run.finish()
    console.press("Escape").shows("OK", "ended", "trace: lockstep-traces/", "0-2 ---")
    console.press("0", "Enter").shows("exited with code 0", "27 broadcast")


def test_jobs_are_kept_apart_and_their_text_is_inert(tmux, lockstep, collect, job, address):
    hostile = "\x1b]2;own\x07\x1b[2J\u009b\u202e"
    collect()
    job("alpha").finish()
    console = tmux.watch(address)
    console.shows("OK", "ended, job alpha")
    title = console.run("display-message", "-p", "#{pane_title}")
    job("alpha").finish()
    console.shows("job alpha, restart 1")
    job(hostile, "skip")
    console.shows("FAULT", r"job \x1b]2;own\x07", "3 jobs")
    console.press("j").shows("alpha 1 3 ended", "alpha 0 3 ended", "live error: rank 1")
    console.press("End", "Enter").shows("OK", r"Also, job \x1b", SKIPPED, f"rank 1 on {HOST}")
    console.press("j", "a").shows("FAULT")
    assert console.run("display-message", "-p", "#{pane_title}") == title

    snapshot = lockstep("watch", address, LC_ALL="C.UTF-8").finish().stdout
    assert r"\x1b]2;own\x07\x1b[2J\xc2\x9b\xe2\x80\xae" in snapshot
    assert all(line.isascii() and line.isprintable() for line in snapshot.splitlines())
    assert SKIPPED in snapshot and re.search(r"> 11 +all_reduce int32\[1\]", snapshot)


def test_many_hosts_show_rank_host_line_and_key_on_the_first_screen(tmux, start, collect, address):
    collect()
    console = tmux.watch(address)
    load = start(BUILD / "tests/bin/load", "send", address, 8, 5)
    load.process.stdin.write(b"0\n")
    load.process.stdin.flush()
    console.shows("1024 ranks on 128 hosts", "rank 77 on node9", "'roi_acc' at train.py:40")
    console.until(lambda screen: re.search(r"^node0 +[.?]{9}X[.?]{54}$", screen, re.M))
    console.until(lambda screen: re.search(r"^node9 +72-79 [.?]{5}X", screen, re.M))


def test_a_wrong_key_is_named(tmux, lockstep, collect, address):
    collect()
    tmux.watch(address, LOCKSTEP_KEY=OTHER_KEY).shows("refused the key", "or both --insecure")
    for refused in (
        lockstep("watch", address, LOCKSTEP_KEY=OTHER_KEY),
        lockstep("watch", "--insecure", address),
    ):
        assert "refused the key" in refused.finish(2).stderr
        assert refused.stdout == ""
    assert "refused for a wrong key" in lockstep("watch", address).finish().stdout


def test_only_a_folder_that_is_being_written_leads_to_its_collector(
    lockstep, collect, job, tmp_path
):
    collector = collect("--trace-dir", "t")
    job("alpha", "skip")
    collector.await_output(SKIPPED)
    shutil.copytree(tmp_path / "t", tmp_path / "copy")

    def source_of(folder, **variables):
        snapshot = lockstep("watch", folder, **variables).finish().stdout
        assert SKIPPED in snapshot
        return snapshot.splitlines()[1]

    assert source_of("t") == "live: t"
    assert re.match("trace: t; .* refused the key", source_of("t", LOCKSTEP_KEY=OTHER_KEY))
    assert source_of("copy").startswith("trace: copy; the job had not ended")

    (tmp_path / "copy/findings.jsonl").unlink()
    (tmp_path / "copy/findings.jsonl").symlink_to(tmp_path / "t/findings.jsonl")
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        port = bystander.getsockname()[1]
        for written, hint in [
            (f"tcp://127.0.0.1:{port}\n", ""),
            (f"tcp://localhost:{port}\r\n", f"lockstep watch tcp://localhost:{port}"),
            (f"tcp://0.0.0.0:{port}\n", f"lockstep watch tcp://HOST:{port}"),
            (f"tcp://$(true):{port}\n", ""),
        ]:
            (tmp_path / "copy/address").write_text(written)
            assert source_of("copy").partition("type: ")[2] == hint
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
    (tmp_path / "copy/address").unlink()
    os.mkfifo(tmp_path / "copy/address")
    assert source_of("copy").startswith("trace: copy; the job had not ended")


def test_a_trace_opens_like_a_live_job(tmux, lockstep, steps):
    options = ["--trace-dir", "t", "--on-fault", "abort"]
    lockstep("run", *options, "--", *steps, 3, 9, "skip").finish(ABORTED)
    console = tmux.watch("t")
    console.shows("FAULT", "ended", "trace: t", SKIPPED, LOSS)
    console.press("1", "Enter").shows("Rank 1 (pid", "* 11 broadcast")
    tmux.watch("t", TERM="dumb").shows("set TERM=xterm", "exit 2")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "no trace in ./lockstep-traces"),
        (["absent"], "absent does not exist"),
        (["."], "no lockstep trace in"),
        (["127.0.0.1:7400"], "write an address as tcp://127.0.0.1:7400"),
        (["tcp://nothing"], "write it as tcp://HOST:PORT"),
    ],
)
def test_a_bad_target_gets_advice(lockstep, arguments, advice):
    assert advice in lockstep("watch", *arguments).finish(2).stderr
