"""Prints a benchmark's results in the one form that all of them use."""


def report(what, figure, beside="", target="", met=None):
    line = f"{what}: {figure}"
    if beside:
        line += f" ({beside})"
    if target:
        line += f" target {target} {'met' if met else 'MISSED'}"
    print(line, flush=True)


def spread(values, digits=2):
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}"
