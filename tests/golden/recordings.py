"""A job's stored trace, and the report that it is expected to give."""

from __future__ import annotations

import io
import json
import re
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from jobs.answers import Case, Json
from shim.harness import BUILD, PATIENCE_S

FOLDER = Path(__file__).parent
LINE_WIDTH = 160

# What differs between two recordings of one job, so that a new one would bury real changes.
VARYING_FIELDS = {"began_at", "detected_at", "closed_at", "revision", "pid", "waited_for"}
VARYING_FIELDS |= {"slowdowns"}  # A test of its own says that there are none.
VARYING_FIELDS |= {"job_label", "unseen"}  # These repeat `job` and `limitations`.
VARYING_TEXT = [
    (r"(?m)^  came last .*\n(?:.+\n)*\n", ""),
    (r"\bpid \d+", "pid N"),
    (r"\b\d+(?:\.\d+)? (?:us|ms|s|min)\b", "TIME"),
    (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "UUID"),
]


@dataclass
class Replay:
    text: str
    report: Json
    run_status: int  # Of the `lockstep run` that made the trace.


def trace_path(case: Case) -> Path:
    return FOLDER / f"{case.name}.tar.xz"


def report_path(case: Case) -> Path:
    return FOLDER / f"{case.name}.txt"


def store(case: Case, trace: dict[str, bytes], run_status: int) -> None:
    files = {f"trace/{name}": content for name, content in trace.items()}
    files["status"] = b"%d\n" % run_status
    trace_path(case).parent.mkdir(exist_ok=True)
    with tarfile.open(trace_path(case), "w:xz") as archive:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def replay(case: Case, *, folded: bool = False) -> Replay:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["tar", "-xmf", trace_path(case), "-C", folder], check=True)
        if folded:
            files = sorted((folder / "trace").rename(folder / "full").glob("collector.*"))
            subprocess.run([BUILD / "tests/bin/fold_trace", folder / "trace", *files], check=True)
        text, as_json = (_analyze(folder, form) for form in ("text", "json"))
        report = json.loads(as_json.stdout)
        assert text.returncode == as_json.returncode == (report["verdict"] == "fault")
        return Replay(text.stdout, report, int((folder / "status").read_text()))


def _analyze(folder: Path, form: str) -> subprocess.CompletedProcess[str]:
    command = [BUILD / "bin/lockstep", "analyze", "--format", form, "trace"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.stderr == "", done.stderr
    return done


def render(replayed: Replay) -> str:
    """The text report and then the JSON's fields, one fact to a line."""
    text = replayed.text + "\n---- JSON\n" + "".join(_fields(_steady(replayed.report), ""))
    for pattern, replacement in VARYING_TEXT:
        text = re.sub(pattern, replacement, text)
    return text


def _steady(value):
    if isinstance(value, dict):
        return {key: _steady(item) for key, item in value.items() if key not in VARYING_FIELDS}
    return [_steady(item) for item in value] if isinstance(value, list) else value


def _fields(value, indent):
    is_list = isinstance(value, list)
    for key, item in enumerate(value) if is_list else value.items():
        head = f"{indent}-" if is_list else f"{indent}{key}:"
        whole = json.dumps(item)
        if isinstance(item, (dict, list)) and len(whole) > LINE_WIDTH:
            yield f"{head}\n"
            yield from _fields(item, indent + "  ")
        else:
            yield f"{head} {whole}\n"
