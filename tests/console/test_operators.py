"""--metrics, with a real Prometheus, and --exec."""

import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest
from e2e.product import ABORTED, free_port
from shim.harness import REPO, wait_for

SKIPPED = "rank 1 skipped the all_reduce"
ALERTS = REPO / "docs/examples/alerts.yml"


def fetch(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()


def test_prometheus_scrapes_a_fault_and_fires_the_example_alert(start, collect, job, tmp_path):
    metrics, web = (f"127.0.0.1:{free_port()}" for _ in range(2))
    settings = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "lockstep", "static_configs": [{"targets": [metrics]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    start(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={web}",
    )
    collect("--metrics", metrics)
    job("healthy").finish()
    job('a"} 1\nforged{b="\\', "skip")

    def firing():
        with contextlib.suppress(OSError):
            alerts = json.loads(fetch(f"http://{web}/api/v1/alerts"))["data"]["alerts"]
            return [alert for alert in alerts if alert["state"] == "firing"]

    (alert,) = wait_for(firing)
    assert alert["labels"]["alertname"] == "LockstepFault"
    assert alert["labels"]["job_name"] == r'a"} 1\x0aforged{b="' + "\\"
    assert alert["annotations"]["summary"].endswith(f"(skipped): rank 1 on {socket.gethostname()}")

    text = fetch(f"http://{metrics}/metrics")
    assert 'lockstep_findings_total{severity="error",kind="skipped"} 1\n' in text
    assert 'lockstep_job_ranks{job_name="healthy",state="ended"} 3\n' in text
    assert 'lockstep_job_calls_total{job_name="healthy"} 27\n' in text
    ours = "".join(re.findall(r"^(?:# \w+ )?lockstep_.*\n", text, re.M))
    subprocess.run(["promtool", "check", "metrics"], input=ours, text=True, check=True)
    names = set(re.findall(r"^lockstep_\w+", ours, re.M))
    assert set(re.findall(r"lockstep_\w+", ALERTS.read_text())) <= names
    names.add("lockstep_job_slowdown_ratio")  # It exists only while a job is slow.
    assert set(re.findall(r"`(lockstep_\w+)`", (REPO / "docs/operators.md").read_text())) == names


def test_the_metrics_server_leaves_the_job_as_it_was(lockstep):
    probe = ["sh", "-c", "grep '^Sig[BI]' /proc/self/status; ls -l /proc/self/fd | grep -c socket"]
    without = lockstep("run", "--", *probe).finish(None)
    served = lockstep("run", "--metrics", "0", "--", *probe).finish(None)
    assert "metrics on http://127.0.0.1:" in served.stderr
    assert "SigIgn" in served.stdout and served.stdout == without.stdout


def test_a_taken_port_is_named_before_the_job_starts(lockstep):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        taken = f"127.0.0.1:{holder.getsockname()[1]}"
        run = lockstep("run", "--metrics", taken, "--", "echo", "ran").finish(2)
    assert f"cannot serve metrics on {taken}" in run.stderr and run.stdout == ""


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--metrics", "localhost"], "is not HOST:PORT"),
        (["--metrics", "127.0.0.1:70000"], "is not HOST:PORT"),
        (["--metrics", "127.0.0.1:0,127.0.0.1:0"], "is not HOST:PORT"),
        (["--exec", ""], "the value is empty"),
        (
            ["--exec", "true", "--collector", "ipc://absent"],
            "give this option to that `lockstep collect`",
        ),
    ],
)
def test_bad_options_get_advice(lockstep, options, advice):
    assert advice in lockstep("run", *options, "--", "true").finish(2).stderr


def test_a_hook_gets_the_finding_and_outlasts_an_abort(lockstep, steps, tmp_path):
    (tmp_path / "hook.py").write_text(
        "import json, os, signal, sys\n"
        "blocked = list(signal.pthread_sigmask(signal.SIG_BLOCK, []))\n"
        "files = os.listdir('/proc/self/fd')\n"
        "print(json.dumps([json.load(sys.stdin), dict(os.environ), blocked, files]))\n"
    )
    # Both the hook and an orphan of it wait for the job to be dead.
    wait = "until [ -e go ]; do sleep 0.05; done"
    hook = f"( ({wait}; touch orphan) & ); {wait}; {sys.executable} hook.py >>seen; echo told"
    options = ["--on-fault", "abort", "--exec", hook]
    run = lockstep("run", *options, "--", *steps, 3, 9, "skip", LD_PRELOAD="libm.so.6")
    run.await_output("to see this again")
    (tmp_path / "go").touch()
    run.finish(ABORTED)

    finding, variables, blocked, files = json.loads((tmp_path / "seen").read_text())
    assert (finding["severity"], finding["culprits"]) == ("error", [1])
    assert SKIPPED in finding["summary"]
    assert variables["LD_PRELOAD"] == "libm.so.6"
    assert {name for name in variables if name.startswith("LOCKSTEP_")} == {
        "LOCKSTEP_HOOK_OF",
        "LOCKSTEP_KEY",
    }
    assert blocked == [] and len(files) == 4
    assert "told" in run.stderr and "told" not in run.stdout
    wait_for((tmp_path / "orphan").exists, 10)


def test_hanging_and_failing_hooks_do_not_hold_up_the_collector(collect, job, tmp_path):
    collector = collect("--exec", "echo hooked; until [ -e go ]; do sleep 0.05; done; exit 3")
    job("alpha", "skip")
    collector.await_output("hooked")
    job("beta", "skip")
    wait_for(lambda: collector.stderr.count("hooked") == 2)
    (tmp_path / "go").touch()
    collector.signal(signal.SIGTERM).finish()
    assert collector.stderr.count("the --exec hook failed with exit code 3") == 2
    assert "2 errors" in collector.stderr
