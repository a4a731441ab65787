"""Rewrites the manual's sample output from the stored recordings of real jobs."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from docs.pages import PAGES, RECORDINGS, unpack_recordings, with_fresh_samples
from docs.pictures import draw
from golden.recorder import NAMESPACES, PRIVATE_FOLDERS, TIME_LIMIT_S
from shim.harness import BUILD, KEY, REPO

NAMES = re.findall(r"^  ([\w-]+)\)$", (REPO / "tests/docs/record").read_text(), re.M)


def record(name: str) -> None:
    command = [*NAMESPACES, REPO / "tests/golden/isolate", sys.base_prefix, sys.prefix, REPO, BUILD]
    variables = {
        "PATH": "/opt/lockstep/bin:/opt/venv/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/opt/run",
        "LD_LIBRARY_PATH": "/opt/python/lib",
        "LOCKSTEP_KEY": KEY,
        "OMP_NUM_THREADS": "1",
    }
    with tempfile.TemporaryDirectory() as scratch:
        command += ["/opt/jobs/tests/docs/record", name]
        subprocess.run(command, cwd=scratch, env=variables, timeout=TIME_LIMIT_S, check=True)
        kept = Path(scratch, "run/kept")
        content = b"".join(path.read_bytes() for path in kept.rglob("*") if path.is_file())
        for folder in PRIVATE_FOLDERS:
            if os.fsencode(f"{folder}/") in content:
                sys.exit(f"renew-docs: the recording of {name} names {folder}; try again")
        archive = RECORDINGS / f"{name}.tar.xz"
        tar = ["tar", "--numeric-owner", "--owner=0", "--group=0", "-cJf", archive]
        subprocess.run([*tar, *os.listdir(kept)], cwd=kept, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/renew-docs", description=__doc__)
    parser.add_argument(
        "--record", nargs="*", choices=NAMES, help="first run these jobs again; by default all"
    )
    parser.add_argument("--pictures", action="store_true", help="also draw docs/images again")
    options = parser.parse_args()

    if options.record is not None:
        for name in options.record or NAMES:
            record(name)
    with tempfile.TemporaryDirectory() as name:
        unpack_recordings(Path(name))
        for page in PAGES:
            fresh = with_fresh_samples(page.read_text(), Path(name))
            if fresh != page.read_text():
                page.write_text(fresh)
                print(f"changed {page.relative_to(REPO)}")
        if options.pictures:
            draw(Path(name), REPO / "docs/images")


if __name__ == "__main__":
    main()
