"""Rewrites the expected reports in tests/golden from the stored traces, and judges each.

It uses bin/lockstep in the folder that LOCKSTEP_BUILD_DIR names, by default build.
"""

from __future__ import annotations

import argparse
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from golden.recorder import RecordingFailed, record
from golden.recordings import render, replay, report_path, trace_path
from jobs.answers import BACKENDS, Case, all_cases, judge
from shim.harness import rig_libraries


def names_of(case: Case) -> set[str]:
    folder, job = case.script.parent.name, case.script.stem
    return {folder, job, f"{folder}/{job}", f"{job}-{case.backend}", case.name}


def renew(case: Case, records: bool) -> bool:
    """False if it could not be done. A report that is wrong is still written."""
    try:
        if records:
            record(case)
        elif not trace_path(case).exists():
            raise RecordingFailed("it has no trace; add --record")
    except RecordingFailed as failure:
        print(f"failed   {case.name}: {failure}", flush=True)
        return False
    replayed = replay(case)
    path, report = report_path(case), render(replayed)
    change = "new" if not path.exists() else "same" if path.read_text() == report else "changed"
    path.write_text(report)
    problems = judge(case, replayed.report, replayed.run_status)
    verdict = f"wrong: {'; '.join(problems)}" if problems else "right"
    print(f"{change:8} {case.name}: {verdict}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/renew-golden", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a job or a folder of tests/jobs; by default all"
    )
    parser.add_argument("--record", action="store_true", help="first run the jobs for new traces")
    parser.add_argument("--backend", choices=BACKENDS, help="by default both")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many to run at once")
    options = parser.parse_args()

    cases = [case for case in all_cases().values() if options.backend in (None, case.backend)]
    if unknown := set(options.names).difference(*map(names_of, cases)):
        backend = options.backend or "any backend"
        parser.error(f"tests/jobs has no {', '.join(sorted(unknown))} for {backend}")
    if options.names:
        cases = [case for case in cases if names_of(case).intersection(options.names)]
    if options.record and any(case.backend == "nccl" for case in cases):
        rig_libraries()  # Builds the stand-in outside any job's time limit.

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would wait for the jobs under way.
    with ThreadPoolExecutor(options.jobs) as pool:
        done = list(pool.map(lambda case: renew(case, options.record), cases))
    return 0 if all(done) else 1


if __name__ == "__main__":
    sys.exit(main())
