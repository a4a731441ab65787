"""Generates programs of nested loops, runs them, and checks every capture's line, loops and labels.

Usage: random_loops.py SEED COUNT [trace | opcodes]
"""

import contextlib
import random
import sys

import probe


class Program:
    """Each call site is `check(capture(), LINE, LOOP_LINES, [(name, value), ...])`."""

    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.names = 0
        self.loops_left = 6

    def emit(self, depth, text):
        self.lines.append("    " * depth + text)
        return len(self.lines)

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def header(self):
        """A loop's `TARGET in ITEMS`, and its variables."""
        a, b, c = self.name(), self.name(), self.name()
        return self.rng.choice(
            [
                (f"{a} in range(2)", [a]),
                (f"{a} in ['k{a}', 'j']", [a]),
                (f"{a} in (x for x in (-5, 1 << 40))", [a]),
                (f"{a}, {b} in {{'p': 1.5, 'q': 7}}.items()", [a, b]),
                (f"{a}, ({b}, {c}) in enumerate([('s', 't')])", [a, b, c]),
                (f"{a}, *{b}, {c} in [(1, 2, 'z')]", [a, b, c]),
            ]
        )

    def call(self, loops):
        line = len(self.lines) + 1
        pairs = ", ".join(f"('{name}', {name})" for _, names in loops[::-1] for name in names)
        return f"check(capture(), {line}, {[line for line, _ in loops]}, [{pairs}])"

    def block(self, depth, loops):
        for _ in range(self.rng.randint(1, 3)):
            self.statement(depth, loops)

    def statement(self, depth, loops):
        kinds = ["call", "gap", "bulk"]
        if depth < 5:
            kinds += ["if", "except", "finally", "with", "while"]
            if self.loops_left and sum(len(names) for _, names in loops) <= 5:
                kinds += ["for"] * 5 + ["comprehension"]
        getattr(self, "add_" + self.rng.choice(kinds))(depth, loops)

    def add_call(self, depth, loops):
        self.emit(depth, self.call(loops))

    def add_gap(self, depth, loops):
        self.lines += [""] * self.rng.choice([1, 130, 300])
        self.add_call(depth, loops)

    def add_bulk(self, depth, loops):
        """Makes jumps and variable indexes outgrow a byte."""
        count = self.rng.choice([1, 1, 20, 270])
        self.emit(depth, "; ".join(f"{self.name()} = yes" for _ in range(count)))
        self.add_call(depth, loops)

    def add_if(self, depth, loops):
        self.emit(depth, self.rng.choice(["if yes:", "if not yes:"]))
        self.block(depth + 1, loops)
        self.emit(depth, "else:")
        self.block(depth + 1, loops)

    def add_except(self, depth, loops):
        self.emit(depth, "try:")
        self.block(depth + 1, loops)
        self.emit(depth + 1, "fail()")
        self.emit(depth, self.rng.choice(["except KeyError:", "except KeyError as error:"]))
        self.block(depth + 1, loops)

    def add_finally(self, depth, loops):
        self.emit(depth, "try:")
        self.block(depth + 1, loops)
        self.emit(depth, "finally:")
        self.add_call(depth + 1, loops)

    def add_with(self, depth, loops):
        self.emit(depth, "with suppress(KeyError):")
        self.block(depth + 1, loops)
        self.emit(depth + 1, self.rng.choice(["pass", "fail()"]))

    def add_while(self, depth, loops):
        flag = self.name()
        self.emit(depth, f"{flag} = yes")
        self.emit(depth, f"while {flag}:")
        self.emit(depth + 1, f"{flag} = False")
        self.block(depth + 1, loops)

    def add_for(self, depth, loops):
        self.loops_left -= 1
        header, names = self.header()
        if self.lines[0] == "def main():" and self.rng.random() < 0.2:
            self.emit(depth, f"global {names[0]}")
        line = self.emit(depth, f"for {header}:")
        if self.rng.random() < 0.3:
            self.emit(depth + 1, f"closure = lambda: {names[-1]}")
        self.block(depth + 1, [*loops, (line, names)])
        if self.rng.random() < 0.3:
            self.emit(depth + 1, f"if yes: {self.rng.choice(['break', 'continue'])}")
        if self.rng.random() < 0.2:
            self.emit(depth, "else:")
            self.block(depth + 1, loops)

    def add_comprehension(self, depth, loops):
        header, names = self.header()
        call = self.call([*loops, (len(self.lines) + 1, names)])
        self.emit(depth, self.rng.choice(["[{} for {}]", "list({} for {})"]).format(call, header))

    def source(self):
        if self.rng.random() < 0.3:
            self.emit(0, "pass")
            self.block(0, [])
        else:
            self.emit(0, "def main():")
            self.block(1, [])
            self.emit(0, "main(); main(); main()")
        return "\n".join(self.lines)


def run(source):
    checks = 0

    def check(stack, line, loops, variables):
        nonlocal checks
        checks += 1
        own = [i for i, frame in enumerate(stack["frames"]) if frame["file"] == "<random>"]
        found = (
            stack["frames"][0]["line"],
            [line for i in own[::-1] for line in stack["frames"][i]["loops"]],
            [(name, value) for frame, name, value in stack["labels"] if frame in own],
        )
        expected = (line, loops, [pair for pair in variables if type(pair[1]) in (int, str)])
        if found != expected:
            numbered = enumerate(source.splitlines(), 1)
            listing = "\n".join(f"{number:4} {text[:110]}" for number, text in numbered if text)
            sys.exit(f"{listing}\nexpected {expected}\nfound    {found}")

    scope = {
        "capture": probe.capture,
        "check": check,
        "fail": lambda: {}[0],
        "suppress": contextlib.suppress,
        "yes": True,
    }
    exec(compile(source, "<random>", "exec"), scope)
    return checks


def trace(frame, event, argument):
    if frame.f_code.co_filename != "<random>":
        return None
    frame.f_trace_opcodes = sys.argv[3] == "opcodes"
    return trace


def main():
    rng = random.Random(int(sys.argv[1]))
    if len(sys.argv) > 3:
        sys.settrace(trace)
    print(sum(run(Program(rng).source()) for _ in range(int(sys.argv[2]))))


main()
