"""Real senders that fold, as those of a very large job are asked to."""

import json
import signal
import subprocess
from pathlib import Path

from e2e.marks import not_under_tsan
from e2e.product import LOCKSTEP, analyze, free_port, line_of, torchrun

JOB = Path(__file__).parent / "programs/routine_job.py"


@not_under_tsan
def test_a_restarted_collector_fetches_the_counts_that_were_folded(lockstep, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"

    def collect(trace):
        command = "collect", "--listen", address, "--trace-dir", trace
        return lockstep(*command, LOCKSTEP_FOLD_ABOVE=2).await_output("collecting on")

    first = collect("first")
    job = lockstep("run", "--collector", address, "--trace-dir", "full", "--", *torchrun(3, JOB))
    job.await_output("step 200.")
    assert "no fault in" in first.signal(signal.SIGTERM).finish().stderr
    second = collect("second")
    job.await_output("step 500.").type_line()
    line = line_of(JOB, "dist.all_to_all_single")
    second.await_output("error: rank 2 sends").await_output(f"routine_job.py:{line}")
    second.signal(signal.SIGTERM).finish(None)
    assert "did not check the calls that ranks 0-2 made before" in second.stderr

    def gist(*traces):
        report = analyze(*(tmp_path / trace for trace in traces))
        return [(finding["summary"], finding["culprits"]) for finding in report["findings"]]

    assert gist("second") == gist("full") == gist("first", "second", "full")

    def first_calls(*traces):
        command = [LOCKSTEP, "show", "--format", "jsonl", *traces]
        lines = subprocess.check_output(command, cwd=tmp_path).splitlines()
        return [call for call in map(json.loads, lines) if call["rank"] == 0][:300]

    def lines(calls):
        return [call["line"] for call in calls]

    assert lines(first_calls("first")) == lines(first_calls("full"))
    assert first_calls("first") != first_calls("full") == first_calls("first", "full")
