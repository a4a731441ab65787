"""What a part leaves: one summary and one archive."""

import collections
import io
import tarfile
import time
import zlib

ARCHIVE_BYTES = 15 << 20
LOG_BYTES = 1 << 20
PACKING_S = 10


class Result:
    """A verdict in capitals needs attention."""

    def __init__(self, verdict, *lines):
        self.verdict = verdict
        self.lines = lines
        self.seconds = 0.0

    @property
    def needs_attention(self):
        return self.verdict.isupper()

    def text(self, name):
        took = f" ({self.seconds:.0f} s)" if self.seconds >= 0.5 else ""
        lines = "".join(f"    {printable(line)}\n" for line in self.lines)
        return f"{self.verdict:14}{name}{took}\n{lines}"


def printable(text):
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def totals(part, results):
    counts = collections.Counter(result.verdict for result in results.values())
    return f"{part}: {', '.join(f'{count} {verdict}' for verdict, count in counts.items())}\n"


def summary(heading, part, results):
    checks = "".join(result.text(name) for name, result in results.items())
    return f"{heading}{checks}{totals(part, results)}"


def shortened(path):
    """A long log keeps its beginning and its end."""
    with path.open("rb") as file:
        if path.suffix not in (".txt", ".log") or path.stat().st_size <= LOG_BYTES:
            return file.read()
        beginning = file.read(LOG_BYTES // 2)
        file.seek(-LOG_BYTES // 2, io.SEEK_END)
        return beginning + b"\n[the middle is left out]\n" + file.read()


def write_archive(target, folder, first):
    """Packs the files under the folders in `first` before the others, and small before large."""

    def rank(path):
        return not any(each in path.parents for each in first), path.stat().st_size

    def add(name, content):
        member = tarfile.TarInfo(f"{folder.name}/{name}")
        member.size, member.mtime = len(content), int(time.time())
        archive.addfile(member, io.BytesIO(content))

    deadline = time.monotonic() + PACKING_S
    files = [path for path in folder.rglob("*") if path.is_file()]
    left_out = []
    with (
        target.open("wb") as out,
        tarfile.open(fileobj=out, mode="w:gz", compresslevel=3) as archive,
    ):
        for path in sorted(files, key=rank):
            if time.monotonic() < deadline:
                content = shortened(path)
                if out.tell() + len(zlib.compress(content, 3)) < ARCHIVE_BYTES:
                    add(path.relative_to(folder), content)
                    continue
            left_out.append(f"{path.relative_to(folder)}\n")
        if left_out:
            add("left-out.txt", "".join(left_out).encode())
