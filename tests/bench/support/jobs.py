"""Long-lived jobs that answer each line of input with a line of JSON."""

import contextlib
import json
import select
from pathlib import Path

from shim.harness import PATIENCE_S, Job

PROGRAMS = Path(__file__).resolve().parents[1] / "programs"
WITHOUT_SHIM = {"LD_PRELOAD": None, "LOCKSTEP_TRACE_DIR": None}


class Worker(Job):
    def tell(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")

    def answer(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "no answer came"
        line = self.process.stdout.readline()
        assert line, self.kill().stderr
        return json.loads(line)

    def ask(self, *words):
        self.tell(*words)
        return self.answer()


@contextlib.contextmanager
def workers():
    """Gives a function that starts a Worker. Those still running at the end are killed."""
    with contextlib.ExitStack() as running:

        def start(command, trace, **settings):
            worker = Worker(command, trace, OMP_NUM_THREADS=1, **settings)
            running.callback(lambda: worker.process.returncode is None and worker.kill())
            return worker

        yield start
