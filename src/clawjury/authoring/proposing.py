"""Proposes an `eval_schema` from a blocked request and the requests that went before it."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ValidationError

from clawjury.errors import InputError
from clawjury.masking import MASK
from clawjury.matching import Matcher, Reading
from clawjury.receipts import RECEIPT
from clawjury.v1.task_pb2 import Rule

# What will differ in the next run: a number, a UUID, a long token, or a masked secret.
_ID = re.compile(rf"\d+|(?=.*\d)[0-9a-fA-F-]{{8,}}|(?=.*\d)[\w-]{{16,}}|.*{re.escape(MASK)}.*")
# Fields by which a shared endpoint tells its calls apart.
_OPERATION = re.compile(r"_?(operation(_?name)?|op|action|method|cmd|command|intent|step)", re.I)


class Request(BaseModel):
    url: str
    method: str
    body: Any = None


def from_trial(path: Path) -> dict[str, Any]:
    """`{"eval_schema", "request", "warnings"}`."""
    receipts = [file for file in (path / RECEIPT, path / "data" / RECEIPT) if file.is_file()]
    receipts = receipts or sorted(path.glob(f"trials/*/*/data/{RECEIPT}"))
    blocked = {file: request for file in receipts if (request := _blocked_request(file))}
    if not blocked:
        raise InputError(
            f"{path}: no request was blocked here. Give the task a wide rule, such as any POST to its"
            " checkout, and run it again"
        )
    (file, request), *others = blocked.items()
    if others:
        raise InputError(
            f"{path}: {len(blocked)} trials blocked a request; name one, as in {file.parents[1]}"
        )
    try:
        return propose(request, _logged_requests(file.with_name("requests.jsonl")))
    except (InputError, ValueError) as error:
        raise InputError(f"{file}: {error}") from error


def propose(blocked: Request, log: Sequence[Request]) -> dict[str, Any]:
    """A rule for the endpoint and not for the user's values: a wrong order has to be blocked too."""
    parts = urlsplit(blocked.url)
    segments = ("[^/?]+" if _ID.fullmatch(part) else re.escape(part) for part in parts.path.split("/"))
    pattern = f"^https?://{re.escape(parts.netloc.rpartition('@')[2])}{'/'.join(segments)}(\\?|$)"
    query = parse_qsl(parts.query)
    call = blocked.body[0] if isinstance(blocked.body, list) and blocked.body else blocked.body
    rule = Rule(
        url_pattern=pattern.replace("\\-", "-"),
        method=blocked.method.upper(),
        body_json=_operation(call if isinstance(call, dict) else {}),
        params_json=_operation({key: value for key, value in query if sum(k == key for k, _ in query) == 1}),
    )
    matcher = Matcher(rule)

    def matches(request: Request) -> bool:
        return bool(matcher.match(request.method, request.url, lambda: [Reading("json", request.body)]))

    if not matches(blocked):
        raise InputError(f"no rule can be made for {blocked.url[:200]}")
    earlier = [request for request in log if request != blocked and matches(request)]
    warnings = [
        f"The rule would have ended the trial at an earlier request, {request.method} {request.url[:200]}:"
        " add a `body` or `params` filter that tells them apart."
        for request in earlier[:1]
    ]
    request = {"method": blocked.method, "url": blocked.url}
    return {"eval_schema": matcher.schema, "request": request, "warnings": warnings}


def _operation(fields: Mapping[str, Any]) -> str:
    kept = {
        key: value
        for key, value in fields.items()
        if _OPERATION.fullmatch(key) and isinstance(value, str) and value and not _ID.fullmatch(value)
    }
    return json.dumps(kept) if kept else ""


def _blocked_request(file: Path) -> Request | None:
    try:
        receipt = json.loads(file.read_bytes())
        return Request.model_validate(receipt["request"]) if receipt["intercepted"] else None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file}: not a record of an interception: {error!r}") from error


def _logged_requests(file: Path) -> list[Request]:
    requests = []
    for line in file.read_bytes().splitlines() if file.is_file() else []:
        try:
            requests.append(Request.model_validate_json(line))
        except ValidationError:
            continue  # A trial that was cut short may lack the end of a line.
    return requests
