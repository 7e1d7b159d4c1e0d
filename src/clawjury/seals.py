"""Seals: in-toto statements in DSSE envelopes, signed with Ed25519."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from clawjury.errors import EvidenceError, InputError
from clawjury.keys import format_key, parse_key

JOB_SEAL = "urn:clawjury:job:v1"
VERDICT_SEAL = "urn:clawjury:verdict:v1"
_PAYLOAD_TYPE = "application/vnd.in-toto+json"
# No value needs escaping, and `json` indents slowly.
_ENVELOPE = (
    json.dumps(
        {"payloadType": _PAYLOAD_TYPE, "payload": "%b", "signatures": [{"keyid": "%b", "sig": "%b"}]},
        indent=2,
    ).encode()
    + b"\n"
)


@dataclass(frozen=True)
class Seal:
    kind: str
    digests: Mapping[str, str]  # By path.
    claims: Mapping[str, Any]

    def sign(self, key: Ed25519PrivateKey) -> bytes:
        statement = {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"name": name, "digest": {"sha256": d}} for name, d in sorted(self.digests.items())],
            "predicateType": self.kind,
            "predicate": self.claims,
        }
        payload = json.dumps(statement, separators=(",", ":")).encode()
        return _envelope(payload, format_key(key.public_key()), key.sign(_signed_bytes(payload)))


def open_seal(data: bytes, kind: str) -> tuple[Seal, str]:
    """A seal and the key that signed it. Whether to trust that key is for the caller to say."""
    try:
        envelope = json.loads(data)
        payload = base64.b64decode(envelope["payload"])
        signer = parse_key(envelope["signatures"][0]["keyid"])
        signature = base64.b64decode(envelope["signatures"][0]["sig"])
        signer.verify(signature, _signed_bytes(payload))
        statement = json.loads(payload)
        digests = {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}
        if not all(isinstance(text, str) for pair in digests.items() for text in pair):
            raise TypeError("a name or a digest is not text")
        seal = Seal(statement["predicateType"], digests, dict(statement["predicate"]))
    except InvalidSignature:
        raise EvidenceError("its signature does not match") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, InputError) as error:
        raise EvidenceError("it is not a seal") from error
    # No other seal covers a job's last one, so every byte of an envelope has to be the expected one.
    if data != _envelope(payload, key := format_key(signer), signature):
        raise EvidenceError("its envelope was altered")
    if seal.kind != kind:
        raise EvidenceError("it is another kind of seal")
    return seal, key


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(_PAYLOAD_TYPE), _PAYLOAD_TYPE.encode(), len(payload), payload)


def _envelope(payload: bytes, key: str, signature: bytes) -> bytes:
    return _ENVELOPE % (base64.b64encode(payload), key.encode(), base64.b64encode(signature))
