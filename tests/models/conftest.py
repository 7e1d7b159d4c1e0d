import pytest

from tests.support.model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as running:
        yield running
