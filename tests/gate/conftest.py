from e2e.conftest import lockstep, start, steps, steps_program  # noqa: F401
