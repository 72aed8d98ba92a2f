import pytest

from studies import made_up


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    made_up.write(folder)
    return folder
