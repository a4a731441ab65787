import json
import subprocess

from e2e.product import LOCKSTEP
from shim.harness import PATIENCE_S


def lockstep(*words, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    done = subprocess.run([LOCKSTEP, *words], timeout=PATIENCE_S, **options)
    assert done.returncode == status, done.stderr
    return done


def calls_in(*words):
    lines = lockstep("show", "--format", "jsonl", *words).stdout.splitlines()
    return [json.loads(line) for line in lines]
