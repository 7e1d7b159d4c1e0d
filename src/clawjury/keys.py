"""The judge's Ed25519 key."""

import base64
import hmac
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from clawjury.errors import InputError
from clawjury.receipts import RECEIPT_KEY_VARIABLE

KEY_VARIABLE = "CLAWJURY_SIGNING_KEY"
KEY_FILE_VARIABLE = "CLAWJURY_SIGNING_KEY_FILE"
_PREFIX = "ed25519:"


def default_key_file() -> Path:
    return platformdirs.user_config_path("clawjury") / "signing-key.pem"


def key_file() -> Path:
    return Path(os.environ.get(KEY_FILE_VARIABLE) or default_key_file())


def has_signing_key() -> bool:
    return bool(os.environ.get(KEY_VARIABLE)) or os.path.exists(key_file())


def signing_key() -> Ed25519PrivateKey:
    """The key that the environment gives, or else this user's, which is made on first use."""
    if pem := os.environ.get(KEY_VARIABLE):
        return _parse_private(pem.encode(), KEY_VARIABLE)
    path = key_file()
    try:
        if path == default_key_file() and not path.exists():
            _create(path)
        return _parse_private(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: cannot use the signing key: {error.strerror}") from error


def receipt_key() -> str:
    """The interceptor's key. It is derived one way, so the interceptor cannot sign a seal."""
    if given := os.environ.get(RECEIPT_KEY_VARIABLE):
        return given
    return hmac.new(signing_key().private_bytes_raw(), b"clawjury receipts", "sha256").hexdigest()


def format_key(key: Ed25519PublicKey) -> str:
    return _PREFIX + base64.urlsafe_b64encode(key.public_bytes_raw()).decode().rstrip("=")


def parse_key(text: str) -> Ed25519PublicKey:
    try:
        if text.startswith(_PREFIX):
            return Ed25519PublicKey.from_public_bytes(
                base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "==")
            )
    except ValueError:
        pass
    raise InputError(f"not a public key as `clawjury key show` prints it ({_PREFIX}...)")


def _parse_private(pem: bytes, source: str) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(pem, None), Ed25519PrivateKey):
            return key
    raise InputError(f"{source}: not an unencrypted Ed25519 private key in PEM")


def _create(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
        draft.write(pem)
        os.fsync(draft.fileno())
        # Of two first runs at once, the first link wins and both use that key.
        with suppress(FileExistsError):
            os.link(draft.name, path)
