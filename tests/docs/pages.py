"""The manual's pages, and the sample output in them."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from shim.harness import BUILD, KEY, PATIENCE_S, REPO

RECORDINGS = Path(__file__).parent / "recordings"
PAGES = [REPO / "README.md", REPO / "CONTRIBUTING.md", *sorted(REPO.glob("docs/**/*.md"))]
# A comment without a command means the one that the block shows.
SAMPLE = re.compile(
    r"^(?P<head><!-- sample(?:: (?P<command>[^\n]*))? -->\n```\w+\n(?:\$ (?P<shown>[^\n]*)\n)?)"
    r".*?^```$",
    re.M | re.S,
)
# What a sample's command may use besides lockstep.
FUNCTIONS = r"""
first_finding() { awk '/^lockstep:/ && seen++ { exit } /^  group +backend/ { exit } { print }'; }
# A running job's values are read only after its error has been printed.
as_first_printed() { first_finding | grep -v '^  At that line, '; }
golden() {
  mkdir -p "$1" && tar -xmf "$GOLDEN/faults/$1-gloo.tar.xz" -C "$1" && lockstep analyze "$1/trace"
}
headlines() { for job; do golden "$job" | head -n 1; done; }
"""


def unpack_recordings(folder: Path) -> None:
    for archive in RECORDINGS.glob("*.tar.xz"):
        subprocess.run(["tar", "-xmf", archive, "-C", folder], check=True)


def shell(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    variables = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "HOME": str(folder)}
    variables |= {"TZ": "UTC", "LOCKSTEP_KEY": KEY, "GOLDEN": str(REPO / "tests/golden")}
    return subprocess.run(
        ["bash", "-c", FUNCTIONS + command],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def with_fresh_samples(text: str, recordings: Path) -> str:
    def fill(sample: re.Match[str]) -> str:
        command = sample["command"] or sample["shown"]
        done = shell(command, recordings)
        assert done.stdout.strip() and not done.stderr, f"{command}: {done.stderr or 'no output'}"
        output = re.sub(r"(?m) +$", "", done.stdout).strip("\n")
        return f"{sample['head']}{output}\n```"

    return SAMPLE.sub(fill, text)
