from cluster.conftest import hosts, lockstep, start, steps, steps_program  # noqa: F401
