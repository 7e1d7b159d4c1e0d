"""The evaluator's read-only tools over the runs, and the check of what it cites from them."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import av
from pydantic import BaseModel, Field

from clawjury.agents.basic.tools import MAX_RESULT, Result, ToolError
from clawjury.layers import VIDEO

_ROOM = MAX_RESULT - 1000
_LINE = 1500
_MAX_SIDE = 1568  # Providers scale a larger picture down, or refuse it.
_MIN_QUOTE = 4


class Citation(BaseModel):
    file: str
    line: int | None = Field(None, description="For a log that is not empty: the line's number.")
    quote: str | None = Field(None, description="With `line`: text copied exactly from that line.")
    seconds: float | None = Field(None, description="For a video: the time that you viewed.")

    def __str__(self) -> str:
        if self.line is not None:
            return f"{self.file}:{self.line}"
        return self.file if self.seconds is None else f"{self.file} at {self.seconds:g} s"


class Exhibits:
    """The docstrings of the tools are for the model."""

    def __init__(self, folder: Path) -> None:
        # Only these are ever opened, whatever name the model makes up.
        found = sorted(path for path in folder.rglob("*") if path.is_file())
        self._files = {str(path.relative_to(folder)): path for path in found}
        self._viewed: set[tuple[str, float | None]] = set()

    def list_files(self, prefix: str = "") -> str:
        """List the files whose names start with `prefix`, with their sizes."""
        names = (name for name in self._files if name.startswith(prefix))
        return _fit(f"{name} ({self._files[name].stat().st_size} bytes)" for name in names)

    async def read(
        self, file: str, line: Annotated[int, Field(ge=1)] = 1, column: Annotated[int, Field(ge=1)] = 1
    ) -> str:
        """Read a log from this line on. Long lines are cut; `column` shows them from that character on."""
        lines = islice(self._lines(file), line - 1, None)
        return await asyncio.to_thread(_fit, (_show(number, text, column - 1) for number, text in lines))

    async def search(self, file: str, text: str, line: Annotated[int, Field(ge=1)] = 1) -> str:
        """Find the lines of a log, from this one on, that hold `text` in any case. It is no pattern."""
        found = (
            _show(number, held, max(0, at - _LINE // 3) * (len(held) > _LINE))
            for number, held in islice(self._lines(file), line - 1, None)
            if (at := held.lower().find(text.lower())) >= 0
        )
        return await asyncio.to_thread(_fit, found) or "No line holds that."

    async def view(self, file: str, seconds: Annotated[float, Field(ge=0)] = 0) -> Result:
        """Look at a screenshot, or at what a video shows at this time."""
        if _is_log(file):
            raise ToolError(f"{file} is no screenshot or video")
        try:
            jpeg, length = await asyncio.to_thread(_picture, self._path(file), seconds)
        except (av.FFmpegError, LookupError) as error:
            raise ToolError(f"{file} cannot be decoded") from error
        is_video = file.endswith(VIDEO)
        if is_video and seconds > length:
            raise ToolError(f"{file} is {length:g} s long")
        self._viewed.add((file, seconds if is_video else None))
        return Result(f"{file} at {seconds:g} s of {length:g} s" if is_video else file, jpeg)

    def check(self, citation: Citation) -> None:
        """Raises ToolError unless the files bear the citation out."""
        file, is_empty = citation.file, self.is_empty(citation.file)
        if not _is_log(file):
            if (file, citation.seconds if file.endswith(VIDEO) else None) not in self._viewed:
                raise ToolError(f"you have not viewed {citation}")
        elif not is_empty or citation.line or citation.quote:
            quote = (citation.quote or "").strip()
            if len(quote) < _MIN_QUOTE:
                raise ToolError(f"{citation} needs a line and a quote of {_MIN_QUOTE} characters or more")
            if not any(number == citation.line and quote in text for number, text in self._lines(file)):
                raise ToolError(f"{citation} does not hold the text that you quote")

    def is_empty(self, file: str) -> bool:
        return not self._path(file).stat().st_size

    def _path(self, file: str) -> Path:
        if file not in self._files:
            raise ToolError(f"there is no file {file!r}; list_files names them")
        return self._files[file]

    def _lines(self, file: str) -> Iterator[tuple[int, str]]:
        if file in self._files and not _is_log(file):
            raise ToolError(f"{file} is no log; view it")
        with self._path(file).open(encoding="utf-8", errors="replace", newline="\n") as lines:
            yield from enumerate(lines, 1)


def _is_log(file: str) -> bool:
    return file.endswith((".json", ".jsonl"))


def _show(number: int, text: str, start: int) -> str:
    text = text.rstrip("\n")
    if not start and len(text) <= _LINE:
        return f"{number}: {text}"
    return f"{number} (from column {start + 1} of {len(text)}): {text[start : start + _LINE]}"


def _fit(lines: Iterable[str]) -> str:
    room, shown = _ROOM, list[str]()
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*shown, "[There is more.]"])
        shown.append(line)
    return "\n".join(shown)


def _picture(path: Path, seconds: float) -> tuple[bytes, float]:
    """The last frame that is not later than `seconds`, as JPEG, and the length in seconds."""
    # The format is named, since a file of another kind could make the decoder open further files.
    with av.open(str(path), format="mp4" if path.name == VIDEO else "png_pipe") as container:
        length, shown = (container.duration or 0) / av.time_base, None
        if path.name == VIDEO:
            container.seek(int(min(seconds, length) * av.time_base))
        for frame in container.decode(container.streams.video[0]):
            if shown and frame.time > seconds:
                break
            shown = frame
    if not shown:
        raise LookupError("no frame")
    scale = min(1.0, _MAX_SIDE / max(shown.width, shown.height))
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height = max(1, int(shown.width * scale)), max(1, int(shown.height * scale))
    encoder.pix_fmt, encoder.options = "yuvj420p", {"qmin": "4", "qmax": "4"}
    fitted = shown.reformat(encoder.width, encoder.height, "yuvj420p")
    return b"".join(map(bytes, [*encoder.encode(fitted), *encoder.encode(None)])), length
