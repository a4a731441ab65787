"""Finding ranks and reading stacks, on every Python. Few have PyTorch, so a stub has its place."""

import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys

import pytest
from attach.jobs import PROGRAMS, attach, await_report, lockstep
from e2e.product import LOCKSTEP, analyze, free_port, line_of
from shim.harness import PATIENCE_S
from sites.conftest import interpreters

RANK = PROGRAMS / "plain_rank.py"
WAIT = "import threading\ndef {}():\n    threading.Event().wait()\n"

needs_root = pytest.mark.skipif(
    subprocess.run(
        ["unshare", "--pid", "--fork", "--mount-proc", "true"], capture_output=True
    ).returncode
    != 0,
    reason="it needs namespaces",
)


@pytest.fixture
def environment(tmp_path):
    package = tmp_path / "site-packages/torch"
    (package / "distributed").mkdir(parents=True)
    for name in "__init__.py", "torch_version.py":
        (package / name).touch()
    (package / "distributed/distributed_c10d.py").write_text(WAIT.format("barrier"))
    (package / "cuda").mkdir()
    (package / "cuda/__init__.py").write_text(WAIT.format("synchronize"))
    return {"PATH": os.environ["PATH"], "PYTHONPATH": str(package.parent)}


def launch_script(roles, python=sys.executable, first=0, size=None):
    """A shell for a launcher. Each rank prints a line once it has got to where it stays."""
    job = f"export MASTER_PORT={free_port()} WORLD_SIZE={size or len(roles)}"
    ranks = [
        f"RANK={first + local} LOCAL_RANK={local} {shlex.join([python, str(RANK), role])} &"
        for local, role in enumerate(roles)
    ]
    return "\n".join([job, *ranks, ""])


@pytest.fixture
def start(spawn, environment):
    def start_job(*roles, python=sys.executable, **variables):
        script = launch_script(roles, python) + "wait"
        job = spawn("sh", "-c", script, env={**environment, **variables}, stdout=subprocess.PIPE)
        job.rank_pids = dict(map(int, job.stdout.readline().split()) for _ in roles)
        return job

    return start_job


def finding_on(job, *words):
    """The only finding, once the ranks have gone from their line of output to where they stay."""
    report = await_report(lambda it: it["findings"][0]["kind"] != "running", job.pid, *words)
    (finding,) = attach(job.pid, *words)["findings"]
    assert report["ranks"] == len(job.rank_pids)
    return finding


@pytest.mark.parametrize("python", interpreters().values(), ids=interpreters().keys())
def test_each_python_gives_lines_counters_keys_and_exceptions(start, python):
    finding = finding_on(start("wait", "handle", "wait", python=python))
    stuck, waiting = line_of(RANK, "# Stuck."), line_of(RANK, "# Waits.")
    assert finding["summary"] == (
        f"rank 1 is at plain_rank.py:{stuck} while handling KeyError, "
        f"and ranks 0,2 wait in barrier at plain_rank.py:{waiting}"
    )
    assert finding["sites"][0]["source"] == "time.sleep(1000)  # Stuck."
    assert finding["sites"][0]["labels"] == {"role": "handle", "name": "löss", "step": 7}
    assert finding["sites"][1]["line"] == line_of(RANK, "{}[name]")
    assert finding["whereabouts"][0]["state"].startswith("blocked in ")
    assert finding["whereabouts"][0]["stack"][0]["file"].endswith("libc.so.6")


def test_a_rank_brings_its_peers_and_no_worker(start):
    job = start("wait", "fork", "wait")
    assert finding_on(job)["culprits"] == [1]
    report = attach(job.rank_pids[2])
    assert report["ranks"] == 3 and report["findings"][0]["culprits"] == [1]
    assert report["findings"][0]["whereabouts"][0]["pid"] == job.rank_pids[1]


def test_ranks_that_all_wait_are_grouped_and_none_is_named(start):
    finding = finding_on(start("wait", "wait_elsewhere", "wait"))
    assert (finding["severity"], finding["culprits"]) == ("warning", [])
    assert [place["ranks"] for place in finding["whereabouts"]] == [[1], [0, 2]]


def test_work_on_another_thread_counts(start):
    finding = finding_on(start("thread", "thread", "handle"))
    assert (finding["culprits"], finding["waiting"]) == ([2], [0, 1])


def test_a_rank_that_spins_is_stuck_and_one_that_counts_is_not(start):
    assert finding_on(start("wait", "spin"))["culprits"] == [1]
    report = await_report(lambda it: it["verdict"] == "ok", start("wait", "count").pid)
    assert report["findings"][0]["summary"] == "the job is making progress"


def test_a_counter_is_seen_although_its_thread_calls_and_returns_all_the_time(start):
    job = start("wait", "count_fast")
    await_report(lambda it: it["verdict"] == "ok", job.pid)
    verdicts = [attach(job.pid)["verdict"] for _ in range(10)]
    # A starved rank may really stand still for a whole watch.
    assert verdicts.count("ok") >= 8, verdicts


def test_a_stopped_rank_is_named_and_stays_stopped(start):
    job = start("wait", "wait")
    os.kill(job.rank_pids[1], signal.SIGSTOP)
    for _ in range(2):
        report = await_report(lambda it: it["findings"][0]["culprits"] == [1], job.pid)
        assert report["findings"][0]["summary"].startswith("rank 1 is stopped")


def test_a_rank_that_torchrun_started_and_that_is_gone_is_named(start):
    job = start("wait", "leave", "wait", LOCAL_WORLD_SIZE="3", TORCHELASTIC_RESTART_COUNT="0")
    report = await_report(lambda it: it["findings"][0]["kind"] == "exited", job.pid)
    assert report["findings"][0]["culprits"] == [1]
    assert report["findings"][0]["summary"].startswith("rank 1 has ended, and ranks 0,2 wait")


def ras_document(counts):
    ranks = [
        {"host": "10.0.0.1", "pid": pid, "collective_counts": {"AllReduce": count, "Reduce": 1}}
        for pid, count in counts.items()
    ]
    return json.dumps({"communicators": [{"hash": "0x1", "ranks": ranks}]})


def test_ras_says_which_of_the_ranks_that_wait_for_their_gpus_is_behind(start, tmp_path):
    answer, port = tmp_path / "answer", free_port()
    job = start("serve_ras", "sync", "sync", NCCL_RAS_ADDR=f"localhost:{port}", ANSWER=str(answer))
    answer.write_text(ras_document({job.rank_pids[rank]: 8 - (rank == 1) for rank in range(3)}))
    finding = finding_on(job)
    assert finding["culprits"] == [1]
    assert "NCCL counts 8 collectives from rank 1 and 9 from ranks 0,2" in finding["details"][-1]

    for text, said in (ras_document({1: 5}), "for another job"), ("NCCL 2.24", "not the JSON"):
        answer.write_text(text)
        report = attach(job.pid)
        assert report["findings"][0]["culprits"] == [] and said in report["limitations"][0]

    # Another job's socket on the port is not asked.
    asked = answer.with_suffix(".asked").read_text()
    assert finding_on(start("wait", "wait", NCCL_RAS_ADDR=f"localhost:{port}"))["culprits"] == []
    assert answer.with_suffix(".asked").read_text() == asked


def on_own_host(environment, host, *steps):
    """Runs shell lines in namespaces of their own, so that only their processes can be seen."""
    namespaces = ["unshare", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
    script = "\n".join([f"echo {host} >/proc/sys/kernel/hostname", *steps])
    return subprocess.run(
        [*namespaces, "sh", "-c", script],
        env={**environment, "LOCKSTEP": str(LOCKSTEP), "ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def in_background(script, ranks):
    """Returns once the ranks have printed their lines."""
    return f"(sh -c {shlex.quote(script + 'wait')} &) | head -n {ranks} >/dev/null"


@needs_root
def test_without_a_pid_it_finds_the_one_job_or_lists_them(environment):
    command = '"$LOCKSTEP" attach --watch 100ms; echo "exit $?"'
    jobs = [in_background(launch_script(["wait", role]), 2) for role in ("fork", "wait")]
    done = on_own_host(environment, "node1", command, jobs[0], command, jobs[1], command)
    none, several, *choices = done.stderr.splitlines()
    assert "no distributed job of yours runs here" in none
    assert "rank 1 is " in done.stdout and "by 2 ranks" in done.stdout
    assert several == "lockstep: there are 2 jobs here; choose one:"
    assert [" # 2 ranks: " in line for line in choices] == [True, True]
    exits = [line for line in done.stdout.splitlines() if line.startswith("exit")]
    assert exits == ["exit 2", "exit 0", "exit 2"]


@needs_root
def test_hosts_are_read_together_and_missing_ones_are_named(environment, tmp_path):
    variables = {**environment, "LOCKSTEP_JOB": "big", "SLURM_STEP_NODELIST": "gpu[08-10]"}
    for node, roles in enumerate([["wait", "wait"], ["handle", "wait"]]):
        job = in_background(launch_script(roles, first=2 * node, size=6), 2)
        save = f'"$LOCKSTEP" attach --watch 100ms --save {tmp_path}/saved'
        done = on_own_host(variables, f"gpu0{8 + node}.example", job, save)
        assert done.returncode == 0 and "saved 2 ranks on gpu0" in done.stderr
    (finding,) = analyze(tmp_path / "saved")["findings"]
    assert (finding["culprits"], finding["hosts"]) == ([2], ["gpu09.example"])
    missing = ["lockstep has no stack for ranks 4,5.", "No rank was seen on gpu10."]
    assert finding["details"][-2:] == missing
    redacted = json.dumps(analyze(tmp_path / "saved", "--redact"), ensure_ascii=False)
    assert not any(secret in redacted for secret in ("gpu", "löss", "step=7", "time.sleep", "big"))


def test_a_saved_snapshot_may_be_copied_and_damage_is_told(start, tmp_path):
    job, saved = start("wait", "handle"), tmp_path / "saved"
    expected = finding_on(job)["summary"]
    assert lockstep("attach", job.pid, "--watch=100ms", "--save", saved).returncode == 0
    (snapshot,) = saved.iterdir()
    whole = snapshot.read_bytes()
    shutil.move(snapshot, saved / "renamed (1)")
    (saved / "a copy.txt").write_bytes(whole)
    (saved / "notes").write_text("rank 0 looked odd\n")
    report = analyze(saved)
    assert (report["findings"][0]["summary"], report["limitations"]) == (expected, [])

    choices = random.Random(15)
    places = [choices.randrange(20, len(whole)) for _ in range(4)]
    damaged = [whole[:at] for at in places] + [whole.replace(b"\r\n", b"\n")]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for content in damaged:
        snapshot.write_bytes(content)
        alone = lockstep("analyze", snapshot)
        assert alone.returncode == 2 and "is cut off or damaged; copy it again" in alone.stderr
    report = analyze(saved)
    assert report["findings"][0]["summary"] == expected and "damaged" in report["limitations"][0]


def test_a_process_that_is_no_job_is_refused(spawn, tmp_path):
    idle = spawn("sleep", "1000")
    for words, said in [
        ([idle.pid], "no rank runs as or under that process"),
        ([idle.pid, "--save", tmp_path], "no rank runs as or under that process"),
        ([2**22 + 1], "there is no process 4194305 here"),
    ]:
        done = lockstep("attach", *words)
        assert done.returncode == 2 and said in done.stderr


@needs_root
def test_without_the_right_to_read_it_says_why_and_what_to_do(start):
    job = start("wait", "wait")
    powerless = ["setpriv", "--bounding-set=-sys_ptrace"]
    done = lockstep("attach", job.pid, wrapper=powerless)
    assert done.returncode == 2 and "cannot be read, because " in done.stderr
    assert "sudo" in done.stderr or "SYS_PTRACE" in done.stderr


@needs_root
def test_without_a_pid_a_job_that_may_not_be_read_is_not_called_absent(environment):
    job = in_background(launch_script(["wait", "wait"]), 2)
    done = on_own_host(
        environment, "node1", job, 'setpriv --bounding-set=-sys_ptrace "$LOCKSTEP" attach'
    )
    assert done.returncode == 2 and "cannot be read, because " in done.stderr
