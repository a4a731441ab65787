import pytest
from cluster.network import network
from e2e.conftest import lockstep, start, steps, steps_program  # noqa: F401


@pytest.fixture
def hosts(tmp_path):
    with network(4, tmp_path) as made:
        yield made
