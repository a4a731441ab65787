"""Starts commands in a scratch folder, and kills those still running at the end."""

import contextlib
import tempfile
from pathlib import Path

from e2e.product import Command


@contextlib.contextmanager
def commands():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        started = []

        def start(*words, **variables):
            started.append(Command(words, Path(folder), f"command{len(started)}", variables))
            running.callback(started[-1].kill)
            return started[-1]

        yield Path(folder), start
