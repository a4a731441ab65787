"""Consoles in a tmux server of the test's own."""

import os
import subprocess
import tempfile
import time

from e2e.product import LOCKSTEP
from shim.harness import KEY

PATIENCE_S = 30


class Tmux:
    def __init__(self, folder):
        self.folder = folder
        # A test's own folder may be longer than a socket's path.
        self.home = tempfile.TemporaryDirectory()
        self.count = 0

    def run(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self.home.name}/socket", *words]
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "LOCKSTEP_KEY": KEY}
        environment["ASAN_OPTIONS"] = "detect_leaks=0"
        return subprocess.check_output(
            [str(word) for word in command], cwd=self.folder, env=environment, encoding="utf-8"
        )

    def watch(self, *arguments, wrapper=(), **variables):
        """`lockstep watch` at 80x24. When it ends, the pane shows its exit code."""
        self.count += 1
        name = f"console{self.count}"
        shell = ["sh", "-c", '"$@"; echo "exit $?"; read -r line', "sh"]
        command = ["env", *(f"{key}={value}" for key, value in variables.items())]
        command += [*wrapper, LOCKSTEP, "watch", *arguments]
        self.run("new-session", "-d", "-s", name, "-x", 80, "-y", 24, *shell, *command)
        return Console(self, name)

    def stop(self):
        if self.count:
            self.run("kill-server")
        self.home.cleanup()


class Console:
    def __init__(self, tmux, name):
        self.tmux = tmux
        self.name = name

    def run(self, command, *words):
        return self.tmux.run(command, "-t", self.name, *words)

    def screen(self, *options):
        return self.run("capture-pane", "-p", *options)

    def press(self, *keys):
        self.run("send-keys", *keys)
        return self

    def resize(self, width, height):
        self.run("resize-window", "-x", width, "-y", height)
        return self

    def until(self, condition, wish="it"):
        deadline = time.monotonic() + PATIENCE_S
        while not condition(screen := self.screen()):
            assert time.monotonic() < deadline, f"{wish} did not come:\n{screen}"
            time.sleep(0.05)
        return screen

    def shows(self, *texts):
        """Waits until all are on the screen at once, wherever its lines break."""
        return self.until(lambda screen: all(t in " ".join(screen.split()) for t in texts), texts)
