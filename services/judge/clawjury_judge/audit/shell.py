"""Splits a shell script into its simple commands, in linear time. Nothing is run or expanded."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*+)
      | <<(?!<)-?[ \t]*+['"\\]?(?P<heredoc>\w++)['"]?
      | (?P<redirect>\d?>&[\d-]|[\d&]?>[>|]?|<++)
      | (?P<end>[;&|()`\n])
      | \\\n
      | (?P<word>(?:[^\s;&|()`<>'"\\]++|\\.|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++)""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""'([^']*+)'?|"((?:[^"\\]++|\\.)*+)"?|\\(.)""")
_SUBSTITUTION = re.compile(r"\$\(([^()]*+)\)|`([^`]*+)`")
# What may stand before the program: an assignment, a keyword, or a wrapper with its options.
_PREFIX = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[{!]|if|then|else|elif|while|until|do"
    r"|sudo|doas|env|nohup|nice|time|timeout|xargs|exec|command",
    re.DOTALL,
)
_SHELLS = ("sh", "bash", "zsh", "dash")
_MAX_NESTING = 3


@dataclass
class Command:
    program: str = ""
    arguments: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)  # Files, by redirection.
    outputs: list[str] = field(default_factory=list)

    @property
    def operands(self) -> list[str]:
        return [argument for argument in self.arguments if not argument.startswith("-")]

    def has_option(self, letters: str, long: str = "") -> bool:
        return any(
            argument == long if argument.startswith("--") else not set(letters).isdisjoint(argument)
            for argument in self.arguments
            if argument.startswith("-")
        )


def commands(script: str, nesting: int = 0) -> Iterator[Command]:
    """With those inside `sh -c` and substitutions. A here-document is data, unless a shell reads it."""
    if nesting > _MAX_NESTING:
        return
    command, redirect, place = Command(), "", 0
    heredocs: list[str] = []
    script += "\n\n"
    while token := _TOKEN.search(script, place):
        place = token.end()
        if token["heredoc"] and command.program not in _SHELLS:
            heredocs.append(token["heredoc"])
        elif token["redirect"]:
            redirect = token["redirect"]
        elif token["word"]:
            word = _QUOTED.sub(lambda quoted: quoted[quoted.lastindex or 0], token["word"])
            if token["word"][0] != "'":
                for inner in _SUBSTITUTION.finditer(word):
                    yield from commands(inner[1] or inner[2] or "", nesting + 1)
            _add(command, word, redirect)
            redirect = ""
        elif token["end"]:
            yield command
            if command.program == "eval" or (command.program in _SHELLS and command.has_option("c")):
                yield from commands(" ".join(command.operands), nesting + 1)
            command, redirect = Command(), ""
            if token["end"] == "\n":
                place = _after_heredocs(script, place, heredocs)
                heredocs.clear()
    yield command  # One whose quote was never closed.


def _add(command: Command, word: str, redirect: str) -> None:
    if redirect == "<":
        command.inputs.append(word)
    elif redirect.endswith((">", ">|")):
        command.outputs.append(word)
    elif command.program:
        command.arguments.append(word)
    elif not _PREFIX.fullmatch(word):
        command.program = posixpath.basename(word)


def _after_heredocs(script: str, place: int, marks: list[str]) -> int:
    for mark in marks:
        while (end := script.find("\n", place)) >= 0:
            line, place = script[place:end], end + 1
            if line.strip() == mark:
                break
    return place
