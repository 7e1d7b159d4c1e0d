"""A model's settings as a job declares them: everything but the keys."""

from collections.abc import Iterable
from dataclasses import asdict

from clawjury import protojson
from clawjury.models.prices import Prices
from clawjury.models.settings import ModelSettings
from clawjury.v1.job_pb2 import Model


def declare(settings: ModelSettings) -> Model:
    return Model(**{name: value for name, value in asdict(settings).items() if name != "keys"})


def settings_of(model: Model, keys: Iterable[str]) -> ModelSettings:
    fields = protojson.to_dict(model)
    del fields["models_file"], fields["from_server"]
    fields["prices"] = tuple(Prices(**price) for price in fields["prices"])
    return ModelSettings(**fields, keys=tuple(keys))
