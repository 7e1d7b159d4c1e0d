"""Prices and context windows as the installed genai-prices lists them. Nothing is fetched."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from clawjury.models.prices import Prices

_LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


class Listing(NamedTuple):
    prices: tuple[Prices, ...] = ()
    context_window: int | None = None


def look_up(model_id: str, base_url: str) -> Listing:
    """Goes by the address too, since a proxy or a local server has prices of its own."""
    # Half a second to import.
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, model = get_snapshot().find_provider_model(model_id, None, None, base_url)
    except LookupError:
        return Listing()
    # Of prices that follow the clock, a budget needs the day's highest.
    hours = (model.get_prices(datetime.now(UTC).replace(hour=hour)) for hour in range(24))
    prices = max(map(_tiers, hours), key=lambda tiers: tiers[0].output if tiers else 0)
    return Listing(prices, model.context_window)


def _tiers(listed: Any) -> tuple[Prices, ...]:
    steps: dict[str, dict[int, float]] = {}
    for name, key in _LISTED_AS.items():
        if (price := getattr(listed, key, None)) is not None:
            higher = {tier.start + 1: float(tier.price) for tier in getattr(price, "tiers", [])}
            steps[name] = {0: float(getattr(price, "base", price)), **higher}
    if not {"input", "output"} <= steps.keys():
        return ()
    return tuple(
        Prices.of({name: by[max(at for at in by if at <= start)] for name, by in steps.items()}, start)
        for start in sorted(set[int]().union(*steps.values()))
    )
