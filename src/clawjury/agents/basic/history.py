"""The turns that the model is shown again, kept within a size."""

import json

from clawjury.agents.basic.dialects import Turn

MAX_SIZE = 300_000  # Characters: about 80,000 tokens.
_PICTURE_SIZE = 8_000
_REMOVED = "[removed to save room]"


class History:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._limit = MAX_SIZE

    def add(self, turn: Turn) -> None:
        self.turns.append(turn)
        # Seldom and by much, since each change costs the provider's cache of the prompt.
        if self._size() > self._limit:
            self._shorten(self._limit // 2, spared=1)

    def make_acceptable(self) -> bool:
        """After a refusal: the model may take no pictures, or less text. False if nothing is left to try."""
        size = self._size()
        if pictures := [result for turn in self.turns for _, result in turn.results if result.jpeg]:
            for result in pictures:
                result.text, result.jpeg = "The model refused this picture. Use snapshots.", b""
            return True
        self._shorten(size // 2, spared=0)
        self._limit = min(self._limit, size * 3 // 4)
        return self._size() < size

    def _shorten(self, target: int, spared: int) -> None:
        """Old results go first, then old turns. The last `spared` turns keep their results."""
        excess = self._size() - target
        for turn in self.turns[: len(self.turns) - spared]:
            for _, result in turn.results:
                if excess > 0 and len(result.text) > len(_REMOVED):
                    excess -= len(result.text) - len(_REMOVED) + _PICTURE_SIZE * bool(result.jpeg)
                    result.text, result.jpeg = _REMOVED, b""
        while excess > 0 and len(self.turns) > 1 and _is_too_long_anyway(self.turns, target):
            excess -= _size(self.turns.pop(0))

    def _size(self) -> int:
        return sum(map(_size, self.turns))


def _is_too_long_anyway(turns: list[Turn], target: int) -> bool:
    """One large new result is no reason to forget all that was done before it."""
    return sum(map(_size, turns[:-1])) > target // 2


def _size(turn: Turn) -> int:
    results = sum(len(result.text) + _PICTURE_SIZE * bool(result.jpeg) for _, result in turn.results)
    return results + len(json.dumps(turn.said, ensure_ascii=False))
