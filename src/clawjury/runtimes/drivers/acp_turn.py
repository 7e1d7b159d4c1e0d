"""An ACP client for one prompt. It prints the agent's updates as JSON lines, and permits what it asks."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import acp  # type: ignore[import-not-found]


class Client:
    """Offers no files and no terminal, so the agent is measured with its own tools."""

    async def session_update(self, update: Any, **_: Any) -> None:
        print(update.model_dump_json(by_alias=True, exclude_none=True), flush=True)

    async def request_permission(self, options: list[Any], **_: Any) -> Any:
        allowing = [option for option in options if option.kind.startswith("allow")]
        outcome = (
            {"outcome": "selected", "optionId": allowing[0].option_id}
            if allowing
            else {"outcome": "cancelled"}
        )
        return acp.RequestPermissionResponse.model_validate({"outcome": outcome})


async def run(plan: dict[str, Any]) -> int:
    instruction = acp.schema.TextContentBlock(text=Path(plan["instruction_file"]).read_text(encoding="utf-8"))
    servers = [
        acp.schema.McpServerStdio(name=name, command=program, args=arguments, env=[])
        for name, (program, *arguments) in plan["servers"].items()
    ]
    spawning = acp.spawn_agent_process(Client(), "/bin/sh", "-c", plan["command"], env=os.environ)
    async with spawning as (agent, process):
        try:
            await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            session = await agent.new_session(cwd=plan["workspace"], mcp_servers=servers)
            answer = await agent.prompt(session_id=session.session_id, prompt=[instruction])
        except (acp.RequestError, ConnectionError) as error:
            print(f"the ACP agent failed: {error}", file=sys.stderr)
        else:
            print(json.dumps({"stopReason": answer.stop_reason}))
            return 0
    # The shell's status tells a command that was not found from an agent that gave up.
    return max(int(process.returncode), 1)


if __name__ == "__main__":
    sys.exit(asyncio.run(run(json.loads(Path(sys.argv[1]).read_bytes()))))
