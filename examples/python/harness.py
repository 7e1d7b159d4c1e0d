"""An external harness in Python: a model with one tool, a shell in the trial's workspace.

    clawjury run demo -i summarise-log -a external -m openai/MODEL
    CLAWJURY_HARNESS_ADDRESS=... CLAWJURY_HARNESS_TOKEN=... python harness.py

The shell is not sandboxed: the model's commands run as you.
"""

import json
import subprocess
import urllib.request

from clawjury.harness import Trial, trials

SHELL = {
    "name": "exec",
    "description": "Run a shell command in the workspace.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


def ask_model(trial: Trial, messages: list[dict]) -> dict:
    body = {
        "model": trial.assignment.model,
        "messages": messages,
        "tools": [{"type": "function", "function": SHELL}],
    }
    request = urllib.request.Request(
        f"{trial.assignment.model_url}/v1/chat/completions",
        json.dumps(body).encode(),
        {"authorization": f"Bearer {trial.assignment.model_token}", "content-type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def work(trial: Trial) -> None:
    # The gateway records these calls. An agent with a model of its own reports them: see `Trial.tool_call`.
    messages = [
        {"role": "system", "content": "Your shell starts in the task's workspace."},
        {"role": "user", "content": trial.instruction},
    ]
    while not trial.stopped.is_set():
        messages.append(reply := ask_model(trial, messages))
        if not reply.get("tool_calls"):
            return
        for call in reply["tool_calls"]:
            command = json.loads(call["function"]["arguments"])["command"]
            done = subprocess.run(
                command, shell=True, cwd=trial.workspace, capture_output=True, text=True, timeout=60
            )
            messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": done.stdout + done.stderr}
            )


if __name__ == "__main__":
    for trial in trials():
        with trial:
            work(trial)
