import pytest
from docs.pages import unpack_recordings
from e2e.conftest import lockstep, start  # noqa: F401


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    unpack_recordings(folder)
    return folder
