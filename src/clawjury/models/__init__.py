"""Provider settings and prices, for whatever calls a model."""

from pathlib import Path

from clawjury.models.prices import Prices, Tokens, cost_of
from clawjury.models.settings import CHAT, MESSAGES, RESPONSES, ModelSettings

__all__ = ["CHAT", "MESSAGES", "RESPONSES", "ModelSettings", "Prices", "Tokens", "cost_of", "resolve"]


def resolve(name: str, models_file: Path | None = None) -> ModelSettings:
    """See `resolving.resolve`. It needs pydantic and YAML, which no service should wait for."""
    from clawjury.models import resolving

    return resolving.resolve(name, models_file)
