"""From a paused request to a decision and, for a match, a signed receipt."""

import time
from contextlib import suppress

from clawjury.masking import Masker
from clawjury.matching import Body, Matcher, Reading, Undecidable, read_query
from clawjury.receipts import ReceiptKeys
from clawjury.v1.interceptor_service_pb2 import Decision, GuardResponse, PausedRequest
from clawjury.v1.trial_pb2 import TrialId


def decide(request: PausedRequest, matcher: Matcher, trial: TrialId, keys: ReceiptKeys) -> GuardResponse:
    parts = [part.data if part.HasField("data") else None for part in request.body]
    body = Body(parts, request.content_type, request.content_encoding)
    try:
        reading = matcher.match(request.method, request.url, body.readings)
    except Undecidable as error:
        return GuardResponse(decision=Decision.DECISION_UNDECIDED, detail=str(error))
    if reading is None:
        return GuardResponse(decision=Decision.DECISION_CONTINUE)

    masker = Masker(request.secrets)
    url, masked = masker.url(request.url), Reading(reading.format, masker.value(reading.value))
    params, still_matches = {}, False
    with suppress(Undecidable):
        still_matches = matcher.match(request.method, url, lambda: [masked]) is not None
        params = masker.value(next(read_query(url)).value)
    content = {
        "intercepted": True,
        "request": {"url": url, "method": request.method, "params": params, "body": masked.value},
        "schema": masker.value(matcher.schema),
        "intercepted_at": time.time(),
        "body_format": reading.format,
        # The judge cannot recompute a match that rests on a secret, so the receipt vouches for it.
        "matched_before_masking": not still_matches,
    }
    return GuardResponse(decision=Decision.DECISION_MATCH, receipt=keys.sign(trial, content))
