import pytest

from tests.support.kubernetes import installed


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("release") / "keys") as chart:
        yield chart


@pytest.fixture
def server(release, monkeypatch):
    for name, value in release.variables.items():
        monkeypatch.setenv(name, value)
    return release
