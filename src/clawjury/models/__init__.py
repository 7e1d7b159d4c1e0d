"""Provider settings and prices, for whatever calls a model."""

from clawjury.models.prices import Prices, Tokens, cost_of
from clawjury.models.resolving import resolve
from clawjury.models.settings import CHAT, MESSAGES, RESPONSES, ModelSettings

__all__ = ["CHAT", "MESSAGES", "RESPONSES", "ModelSettings", "Prices", "Tokens", "cost_of", "resolve"]
