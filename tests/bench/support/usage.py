"""What running processes have used, from /proc."""

import contextlib
import re
from pathlib import Path


def cpu_ns(pid, thread_name=None):
    """The scheduler's own count over the live threads, or over those with this name."""
    total = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        # A thread may end meanwhile.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if thread_name in (None, (thread / "comm").read_text().strip()):
                total += int((thread / "schedstat").read_text().split()[0])
    return total


def _bytes(field, text):
    return 1024 * int(re.search(rf"^{field}: +(\d+) kB", text, re.M)[1])


def anonymous_bytes(pid):
    """Heaps, stacks and written pages of libraries: what no other process can share."""
    return _bytes("Anonymous", Path(f"/proc/{pid}/smaps_rollup").read_text())


def ring_bytes(pid):
    """The touched part of the memory that a rank shares with its sender."""
    _, mapping = Path(f"/proc/{pid}/smaps").read_text().split("/memfd:lockstep")
    return _bytes("Rss", mapping)
