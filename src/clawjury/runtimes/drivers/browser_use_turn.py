"""Runs a browser-use agent on the trial's browser."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from browser_use import Agent, Browser, ChatAnthropic, ChatOpenAI  # type: ignore[import-not-found]


async def run(plan: dict[str, Any]) -> int:
    agent = Agent(
        Path(plan["instruction_file"]).read_text(encoding="utf-8"),
        llm=(ChatAnthropic if plan["anthropic"] else ChatOpenAI)(**plan["model"]),
        browser=Browser(cdp_url=plan["cdp_url"]),
        # It uploads no file that is not listed.
        available_file_paths=[str(path) for path in Path(plan["workspace"]).rglob("*") if path.is_file()],
        use_judge=False,
    )
    history = await agent.run()
    return 0 if history.is_done() else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(run(json.loads(Path(sys.argv[1]).read_bytes()))))
