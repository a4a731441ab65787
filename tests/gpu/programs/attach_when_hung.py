"""attach_when_hung.py LOCKSTEP COMMAND...: starts the job, and saves a snapshot in `trace`.

The job counts as hung once attach has found its ranks at the same lines for a while. While they
import PyTorch or set up a group, they may stand still too.
"""

import json
import subprocess
import sys
import time

STILL_FOR_S = 8

lockstep, *command = sys.argv[1:]
job = subprocess.Popen(command)
attach = [lockstep, "attach", str(job.pid)]
places, since = None, time.monotonic()
while places is None or time.monotonic() - since < STILL_FOR_S:
    if job.poll() is not None:
        sys.exit(f"the job did not hang, but exited {job.returncode}")
    time.sleep(1)
    done = subprocess.run([*attach, "--format", "json"], capture_output=True, text=True)
    if "cannot be read" in done.stderr:
        sys.exit(done.stderr)
    report = json.loads(done.stdout or '{"verdict": "unknown"}')
    is_suspect = report["verdict"] in ("fault", "suspect")
    now = [finding["sites"] for finding in report["findings"]] if is_suspect else None
    if now != places:
        places, since = now, time.monotonic()
subprocess.run([*attach, "--save", "trace"], check=True)
sys.exit(None if job.poll() is None else "the job ended when lockstep attached")
