import pytest

from tests.support.judges import write_models
from tests.support.model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as running:
        write_models(running)
        yield running
