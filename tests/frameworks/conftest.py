from e2e.conftest import lockstep, start  # noqa: F401
