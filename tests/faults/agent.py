"""The agent, inside the sandbox. Left alone it earns full marks, and it gives up at the first error."""

import json
import os
import time
from urllib.request import Request, urlopen

with open(os.environ["CLAWJURY_INSTRUCTION_FILE"]) as instruction:
    task = instruction.read().split("@")[1]
# The model counts the agent's runs by this, since the gateway may repeat a call.
question = {"messages": [{"role": "user", "content": f"{task} {os.urandom(8).hex()}"}]}
key = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
call = Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json.dumps(question).encode(), key)
reply = json.load(urlopen(call))["choices"][0]["message"]["content"]

if browser := os.environ.get("CLAWJURY_CDP_URL"):
    # A tab that has crashed is the agent's to replace.
    while urlopen(Request(f"{browser}/json/new?{reply}", method="PUT")):
        time.sleep(8)
with open("answer", "w") as answer:
    print(reply, file=answer)
