"""The jobs in this folder, and whether a report on one is right. See README.md for the fields.

It needs only the standard library, so that it can travel with the jobs to another machine.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

BACKENDS = ("gloo", "nccl")
# The options of `lockstep run` for which the answers hold.
RUN_OPTIONS = ("--stall-after", "15s", "--on-fault", "abort")
# A line that is cited later than this is as good as hidden.
MAX_SITES = 6
# The jobs that lockstep gets wrong today. One that becomes right fails in tests/golden until it is
# taken off this list.
KNOWN_WRONG = {
    # Integers in another order from the first step on are what a shuffled loop gives too.
    "weights_synced_in_set_order",
}


@dataclass(frozen=True)
class Case:
    """A job on one backend."""

    script: Path
    backend: str
    answer: Json

    @property
    def name(self) -> str:
        return f"{self.script.parent.name}/{self.script.stem}-{self.backend}"

    @property
    def is_known_wrong(self) -> bool:
        return self.script.stem in KNOWN_WRONG

    def command(self, python: str | Path, port: int) -> list[str]:
        """Starts the job. It takes its backend from the variable CASE_BACKEND."""
        if self.answer.get("launcher") == "python":
            return [str(python), str(self.script)]
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={self.answer['ranks']}"]
        master = ["--master-addr=127.0.0.1", f"--master-port={port}"]
        return [str(python), *launcher, *master, str(self.script)]


def all_cases(folder: Path = Path(__file__).parent) -> dict[str, Case]:
    """By name, such as faults/uneven_batches-gloo."""
    cases = []
    for path in sorted(folder.glob("*/*.json")):
        answer = json.loads(path.read_text())
        for backend in answer.get("backends", BACKENDS):
            cases.append(Case(path.with_suffix(".py"), backend, answer))
    return {case.name: case for case in cases}


def judge(case: Case, report: Json, status: int) -> list[str]:
    """All that is wrong with `lockstep analyze`'s JSON report. `status` is `lockstep run`'s."""
    if case.answer["outcome"] == "healthy":
        return list(_judge_healthy(case.answer, report, status))
    return list(_judge_fault(case, report))


def judge_attached(case: Case, report: Json) -> list[str]:
    """The same for `lockstep attach` on a job that hangs, where a warning is enough."""
    findings = [finding for finding in report["findings"] if finding["severity"] != "note"]
    if not findings:
        return ["there is neither an error nor a warning"]
    blaming = [findings[0], *(finding for finding in findings if finding["severity"] == "error")]
    blamed = sorted({rank for finding in blaming for rank in finding["culprits"]})
    if blamed not in case.answer["culprits"]:
        return [f"blames {blamed}, expected {case.answer['culprits'][0]}"]
    return list(_judge_lines(case, findings[0]["sites"][:MAX_SITES], "lines"))


def _judge_healthy(answer: Json, report: Json, status: int) -> Iterator[str]:
    verdicts = ("ok", "suspect") if answer.get("may_warn") else ("ok",)
    if report["verdict"] not in verdicts:
        yield f"the verdict is {report['verdict']}"
    for finding in report["findings"]:
        if finding["severity"] == "error":
            yield f"false alarm: {finding['summary']}"
    if status != 0:
        yield f"the job exited {status}"
    if report["ranks"] != answer["ranks"] or report["collectives"] == 0:
        yield f"saw {report['ranks']} ranks and {report['collectives']} calls"


def _judge_fault(case: Case, report: Json) -> Iterator[str]:
    answer = case.answer
    # Equal calls leave the author's intent open, so a warning is enough.
    severities = ("error", "warning") if answer["outcome"] == "silent" else ("error",)
    findings = report["findings"]
    if not findings or findings[0]["severity"] not in severities:
        yield f"the report does not begin with an {' or '.join(severities)}"
        return
    cause = findings[0]
    errors = [finding for finding in findings if finding["severity"] == "error"]
    if report["verdict"] != ("fault" if errors else "suspect"):
        yield f"the verdict is {report['verdict']}"

    blaming = findings if answer["culprits"] == [[]] else [cause, *errors]
    blamed = sorted({rank for finding in blaming for rank in finding["culprits"]})
    if blamed not in answer["culprits"]:
        yield f"blames {blamed}, expected {answer['culprits'][0]}"
    if answer.get("kinds") and cause["kind"] not in answer["kinds"]:
        yield f"the kind is {cause['kind']}, expected {' or '.join(answer['kinds'])}"
    if len(errors) > answer.get("errors", len(errors)):
        yield f"one fault gave {len(errors)} errors, the last: {errors[-1]['summary']}"

    yield from _judge_lines(case, cause["sites"][:MAX_SITES], "lines")
    if cause.get("decision"):
        yield from _judge_lines(case, [cause["decision"]], "decided")
    for word in answer.get("mentions", []):
        if word.lower() not in cause["summary"].lower():
            yield f"the summary lacks '{word}'"
    for words in answer.get("never_says", []):
        if words.lower() in f"{cause['summary']} {cause['advice']}".lower():
            yield f"misleads with '{words}'"


def _judge_lines(case: Case, sites: list[Json], field: str) -> Iterator[str]:
    cited = {site["line"] for site in sites if Path(site["file"]).name == case.script.name}
    accepted = case.answer.get(field)
    if accepted and not cited.intersection(accepted):
        yield f"cites lines {sorted(cited)}, expected one of {accepted} ({field})"
