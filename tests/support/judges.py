"""A scripted judge, and evidence in the form that ClawBench's recorder writes."""

import json
from pathlib import Path

from clawjury.models import CHAT

KEY = "sk-the-judges-own-key"
JUDGE = ["--judge", "judge", "--models", "models.yaml"]
ORDER = {
    "url": "https://shop.test/commit/order?v=1",
    "method": "POST",
    "params": {"v": "1"},
    "body": {"qty": 2},
}


def write_models(model, api=CHAT):
    Path("models.yaml").write_text(
        f"judge: {{base_url: '{model.url}/v1', api_type: {api}, api_key: {KEY}}}\n"
    )


def says(lenient, strict):
    def reply(request):
        is_strict = "strict rubric" in json.dumps(request.body)
        return json.dumps({"reason": "Scripted.", "match": strict if is_strict else lenient})

    return reply


def write_run(request=ORDER, name="run", **more):
    data = Path(name, "data")
    data.mkdir(parents=True, exist_ok=True)
    receipt = {"intercepted": True, "intercepted_at": 1.5, "request": request, "schema": {}, **more}
    (data / "interception.json").write_text(json.dumps(receipt, indent=2))
    return data
