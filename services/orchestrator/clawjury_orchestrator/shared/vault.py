"""Encrypts a run's request, with its keys and secrets, for its way through the database."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from clawjury.errors import MachineError
from clawjury.v1.job_service_pb2 import RunJobRequest

_NONCE_BYTES = 12


class Vault:
    def __init__(self, secret: str) -> None:
        # Not the plain SHA-256 of the secret, which a tokens file may hold.
        self._cipher = AESGCM(hmac.digest(secret.encode(), b"clawjury runs", "sha256"))

    def lock(self, request: RunJobRequest, run: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, request.SerializeToString(), run.encode())

    def unlock(self, locked: bytes, run: str) -> RunJobRequest:
        try:
            plain = self._cipher.decrypt(locked[:_NONCE_BYTES], locked[_NONCE_BYTES:], run.encode())
        except InvalidTag:
            raise MachineError(
                "the server's key for runs has changed; `resume` goes on with the job"
            ) from None
        return RunJobRequest.FromString(plain)
