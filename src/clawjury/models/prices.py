"""What tokens cost."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Tokens:
    """No token is counted twice."""

    input: int = 0  # Neither read from the provider's cache nor written to it.
    output: int = 0  # Reasoning included.
    cached: int = 0
    cache_write: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cached + self.cache_write

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(**{name: count + getattr(other, name) for name, count in vars(self).items()})


@dataclass(frozen=True)
class Prices:
    """US dollars per million tokens, for a call whose prompt has at least `from_tokens`."""

    input: float
    output: float
    cached: float
    cache_write: float
    from_tokens: int = 0

    @classmethod
    def of(cls, rates: dict[str, float], from_tokens: int = 0) -> "Prices":
        """Cache tokens without a price of their own cost what input does."""
        cache = dict.fromkeys(("cached", "cache_write"), rates["input"])
        return cls(**(cache | rates), from_tokens=from_tokens)


def cost_of(tokens: Tokens, prices: Sequence[Prices]) -> float | None:
    """Of one call, in US dollars. None if no price is known."""
    reached = [tier for tier in prices if tier.from_tokens <= tokens.prompt]
    if not reached:
        return None
    tier = max(reached, key=lambda tier: tier.from_tokens)
    return float(sum(count * getattr(tier, name) for name, count in vars(tokens).items())) / 1e6
