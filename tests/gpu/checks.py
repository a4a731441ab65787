"""The kinds of check. Each runs in a folder of its own, all of which goes into the archive."""

import json
import re
import statistics
import sys
from dataclasses import dataclass, field

from gpu.facts import Fact
from gpu.processes import read
from gpu.results import Result
from gpu.runner import (
    LOCKSTEP,
    PROBES,
    PROGRAMS,
    free_port,
    last_line,
    launched,
)
from jobs.answers import RUN_OPTIONS, Case, judge, judge_attached

JOB_S = 75
PROBE_S = 25


def analyze(runner, folder):
    """The JSON report, or None. The one for people is left beside it."""
    command = [LOCKSTEP, "analyze", "trace"]
    runner.run_tool(command, folder / "report.txt")
    status = runner.run_tool([*command, "-o", "report.json"], folder / "analyze.txt")
    return json.loads(read(folder / "report.json")) if status in (0, 1) else None


@dataclass
class Job:
    """A job under lockstep, judged by its answer."""

    name: str
    case: Case
    module: str = "torch"
    variables: dict = field(default_factory=dict)
    stand_in_variables: dict = field(default_factory=dict)
    arguments: tuple = ()

    def run(self, runner, folder):
        variables = {**self.variables, **(self.stand_in_variables if runner.is_stand_in else {})}
        if self.module == "torch":
            job = self.case.command(sys.executable, free_port())
        else:
            job = launched(self.case.answer["ranks"], sys.executable, self.case.script)
            variables.update(runner.nccl_search_path())
            if runner.is_stand_in:
                return Result("not run", f"The stand-in cannot run {self.module}'s kernels.")
            if self.module not in runner.machine["modules"]:
                return Result("not run", f"{self.module} is not installed.")
        command = [
            LOCKSTEP,
            "run",
            "--trace-dir",
            "trace",
            *RUN_OPTIONS,
            "--",
            *job,
            *self.arguments,
        ]
        status = runner.run_job(command, folder, JOB_S, CASE_BACKEND="nccl", **variables)

        report = analyze(runner, folder)
        problems = ["it ran out of time"] if status is None else []
        if report is None:
            problems.append(f"there is no report: {last_line(folder / 'analyze.txt')}")
            return Result("FAILED", *problems)
        problems += judge(self.case, report, status)
        if report["collectives"] and all(group["backend"] != "nccl" for group in report["groups"]):
            problems.append("the job did not use NCCL")
        said = [f"lockstep: {each['severity']}: {each['summary']}" for each in report["findings"]]
        said += [f"limitation: {text}" for text in report["limitations"]]
        return Result("FAILED" if problems else "passed", *problems, *said)


@dataclass
class Guard:
    """A job under --guard that checks for itself which of its calls are stopped."""

    name: str = "guarded-calls"

    def run(self, runner, folder):
        case = Case(PROGRAMS / "guarded_calls.py", "nccl", {"ranks": 3})
        job = case.command(sys.executable, free_port())
        command = [LOCKSTEP, "run", "--guard", "--trace-dir", "trace", "--", *job]
        status = runner.run_job(command, folder, JOB_S, CASE_BACKEND="nccl")
        output = read(folder / "output.txt")
        passed = [f"passed: {name}" for name in re.findall(r"passed: (\w+) on rank 0", output)]
        if status == 0 and output.count("has passed all") == 3 and "unguarded" not in output:
            return Result("passed", *passed)
        ending = "it ran out of time" if status is None else f"it exited {status}"
        problems = re.findall(r"AssertionError.*|goes on unguarded.*", output)
        return Result("FAILED", ending, *problems[:3], *passed)


@dataclass
class Attach:
    """A job that hangs without lockstep, which then attaches to it."""

    name: str
    case: Case
    variables: dict = field(default_factory=dict)

    def run(self, runner, folder):
        job = self.case.command(sys.executable, free_port())
        command = [sys.executable, PROGRAMS / "attach_when_hung.py", LOCKSTEP, *job]
        status = runner.run_job(command, folder, JOB_S, CASE_BACKEND="nccl", **self.variables)
        report = analyze(runner, folder) if status == 0 else None
        if report is None:
            ending = "it ran out of time" if status is None else f"it exited {status}"
            return Result("FAILED", ending, last_line(folder / "output.txt"))
        problems = judge_attached(self.case, report)
        said = [f"lockstep: {each['severity']}: {each['summary']}" for each in report["findings"]]
        said += [text for each in report["findings"] for text in each["details"] if "NCCL" in text]
        said += [f"limitation: {text}" for text in report["limitations"]]
        return Result("FAILED" if problems else "passed", *problems, *said)


@dataclass
class Doctor:
    name: str = "doctor"

    def run(self, runner, folder):
        command = [LOCKSTEP, "doctor", "--", sys.executable]
        # The doctor has to share the GPU by itself.
        status = runner.run_job(command, folder, JOB_S, shares_gpu=False)
        output = read(folder / "output.txt")
        seen = re.findall(r"^(calls|shapes|Python lines|keys|completion) +yes +yes$", output, re.M)
        if status == 0 and len(seen) == 5:
            return Result("passed", *re.findall(r"^note: .*", output, re.M))
        return Result("FAILED", f"it exited {status}", *output.splitlines()[-30:])


@dataclass
class Nvml:
    """The sender can read NVML, and an Xid that a program causes makes no host suspect."""

    name: str = "nvml"

    def run(self, runner, folder):
        findings, problems = [], []
        for name in "fault_in_kernel", "hang_in_empty_cache":
            job = launched(2, sys.executable, PROGRAMS / f"{name}.py")
            command = [LOCKSTEP, "run", "--trace-dir", "trace", *RUN_OPTIONS, "--", *job]
            runner.run_job(command, folder / name, JOB_S)
            report = analyze(runner, folder / name)
            if not report or not report["findings"]:
                return Result("FAILED", f"{name} has no finding")
            findings += report["findings"]
            problems += [f"suspect: {suspect}" for suspect in report["suspect_hosts"]]
        unread = {text for each in findings for text in each["unread"] if text.startswith("NVML")}
        seen = [f"evidence: {text}" for each in findings for text in each["origin_evidence"]]
        if runner.is_stand_in and not problems:
            return Result("could not run", "The stand-in for CUDA has no NVML.", *unread, *seen)
        problems += [f"unread: {text}" for text in unread]
        return Result("FAILED" if problems else "passed", *problems, *seen)


@dataclass
class Cost:
    """Host time per call, in processes that take turns. It fails only if it cannot be trusted."""

    name: str = "call-cost"

    def run(self, runner, folder):
        recorded = [LOCKSTEP, "run", "--trace-dir", "trace", "--"]
        configurations = {
            "bare": ([], {}),
            "lockstep": (recorded, {}),
            "lockstep-without-completion": (["env", "LOCKSTEP_COMPLETION=0", *recorded], {}),
            "flight-recorder": ([], {"TORCH_FR_BUFFER_SIZE": "2000"}),
        }
        rounds, batches = (1, 3) if runner.is_stand_in else (3, 600)
        plain = {"TORCH_FR_BUFFER_SIZE": "0", "NCCL_DEBUG": "WARN", "COST_BATCHES": str(batches)}
        times = {name: [] for name in configurations}
        for turn in range(rounds):
            for name, (prefix, variables) in configurations.items():
                place = folder / f"{name}-{turn}"
                command = [*prefix, sys.executable, PROGRAMS / "call_cost.py"]
                if runner.run_job(command, place, JOB_S, **{**plain, **variables}) != 0:
                    return Result("FAILED", f"{name}: {last_line(place / 'output.txt')}")
                cost = json.loads(read(place / "cost.json"))
                if (cost["flight"] > 0) != bool(variables):
                    return Result("FAILED", f"{name}: Flight Recorder has {cost['flight']} calls")
                if prefix and (analyze(runner, place) or {}).get("collectives") != cost["calls"]:
                    return Result("FAILED", f"{name}: lockstep did not record every call")
                times[name].append(cost["microseconds"])
        caveat = ["These times say nothing about a GPU."] if runner.is_stand_in else []
        return Result("measured", *caveat, *self.figures(times))

    def figures(self, times):
        bare = statistics.median(times["bare"])
        added = {name: statistics.median(each) - bare for name, each in times.items()}
        for name, each in times.items():
            yield f"{name}: {min(each):.2f} to {max(each):.2f} us a call, {added[name]:+.2f} us"
        if added["flight-recorder"] > 0:
            ratio = added["lockstep"] / added["flight-recorder"]
            yield f"lockstep adds {ratio:.2f} of what Flight Recorder adds"


@dataclass
class Probe:
    fact: Fact

    @property
    def name(self):
        return self.fact.name

    def run(self, runner, folder):
        fact = self.fact
        if fact.out_of_reach:
            return Result("could not run", fact.claim, fact.out_of_reach)
        status = runner.run_job(
            launched(fact.ranks, PROBES, fact.name),
            folder,
            PROBE_S,
            PROBE_PATIENCE=str(runner.patience),
            **runner.nccl_search_path(),
            **(fact.stand_in_variables if runner.is_stand_in else {}),
        )
        log = folder / "output.txt"
        found = re.search(r"^verdict: (confirmed|refuted|could not run): (.*)", read(log), re.M)
        if status != 0 or not found:
            ending = "it ran out of time" if status is None else f"it exited {status}"
            return Result("FAILED", fact.claim, ending, *read(log).splitlines()[-3:])
        verdict, seen = found.groups()
        if verdict == "refuted" and runner.is_stand_in and fact.stand_in_lacks:
            lack = f"The stand-in lacks {fact.stand_in_lacks}."
            return Result("could not run", fact.claim, f"Seen: {seen}.", lack)
        return Result(verdict.replace("refuted", "REFUTED"), fact.claim, f"Seen: {seen}.")
