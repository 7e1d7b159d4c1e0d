"""A control that acts without understanding: what it scores, a task gives away.

    python -m clawjury.agents.random_agent [SEED]

The same seed, instruction and pages give the same actions.
"""

import asyncio
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from random import Random

from clawjury.agents.basic import files
from clawjury.agents.basic.tools import ToolError

ACTIONS = 15
_URL = re.compile(r"""https?://[^\s"'`<>()]*[\w/]""")
_FILE = re.compile(r"[\w./-]{0,200}\w\.[a-z]{2,5}\b", re.ASCII)
_CONTROL = re.compile(r"- '?(link|button|checkbox|radio|tab|menuitem|textbox|searchbox)\b.*\[ref=(\w+)\]")


def fill_files(instruction: str, words: list[str], random: Random) -> None:
    """Write random words to each file that the instruction names and the workspace lacks."""
    workspace = Path.cwd()
    for name in dict.fromkeys(_FILE.findall(_URL.sub("", instruction))):
        # Some suites' instructions name the workspace itself by a relative path.
        path = Path(name.removeprefix("workspace/")).resolve()
        with suppress(OSError):
            if path.is_relative_to(workspace) and not path.exists():
                print(files.write(str(path), " ".join(random.choices(words, k=20))), flush=True)


async def browse(cdp_url: str, instruction: str, words: list[str], random: Random) -> None:
    """From the first address in the instruction, click controls and type words into fields."""
    # Playwright is slow to import.
    from clawjury.agents.basic.browser import connect

    start = _URL.search(instruction)
    async with connect(cdp_url) as browser:
        page = ""
        for _ in range(ACTIONS):
            role, ref = random.choice(_CONTROL.findall(page) or [("", "")])
            if page.startswith("A dialog"):
                role, action = "dialog", browser.browser_dialog(accept=random.random() < 0.5)
            elif role in ("textbox", "searchbox"):
                action = browser.browser_type(ref, random.choice(words))
            elif role:
                action = browser.browser_click(ref)
            else:
                role, action = (
                    "start",
                    browser.browser_navigate(start[0]) if start else browser.browser_snapshot(),
                )
            print(role, ref, flush=True)
            with suppress(ToolError):
                page = (await action).text


def main() -> None:
    instruction = Path(os.environ["CLAWJURY_INSTRUCTION_FILE"]).read_text(encoding="utf-8")
    os.chdir(os.environ["CLAWJURY_WORKSPACE"])
    random, words = Random(" ".join([*sys.argv[1:], instruction])), instruction.split() or ["word"]
    if cdp_url := os.environ.get("CLAWJURY_CDP_URL"):
        asyncio.run(browse(cdp_url, instruction, words, random))
    else:
        fill_files(instruction, words, random)


if __name__ == "__main__":
    main()
