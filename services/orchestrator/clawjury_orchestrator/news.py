"""Wakes whoever waits for something to change."""

import asyncio


class News:
    def __init__(self) -> None:
        self._next = asyncio.Event()

    def next(self) -> asyncio.Event:
        """Set by the next `tell`. Take it before looking, and no change can slip by."""
        return self._next

    def tell(self) -> None:
        self._next.set()
        self._next = asyncio.Event()
