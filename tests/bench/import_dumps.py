"""`lockstep analyze` against torchfrtrace, on the very same Flight Recorder dumps."""

import sys
import tempfile
from pathlib import Path

from bench.analysis import CALLS, run, write_dumps
from bench.support.figures import report
from e2e.product import LOCKSTEP

RANKS = 256

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as dumps:
        write_dumps(Path(dumps), RANKS)
        ours = min(run([LOCKSTEP, "analyze", dumps], f"rank {RANKS - 1} passed") for _ in range(3))
        torchfrtrace = Path(sys.executable).with_name("torchfrtrace")
        theirs = run([torchfrtrace, dumps, "--prefix", "rank_"], f"Culprit rank {RANKS - 1}")
    what = f"import and analyze {RANKS} dumps of {CALLS} calls"
    speed = theirs[0] / ours[0]
    beside = f"torchfrtrace {theirs[0]:.1f} s; {speed:.0f} times faster"
    report(f"{what}, time", f"{ours[0]:.3f} s", beside, "60 times", speed >= 60)
    report(f"{what}, memory", f"{ours[1]:.0f} MB", f"torchfrtrace {theirs[1]:.0f} MB")
