"""A service's TLS certificate, which may be renewed while it runs."""

import ssl
from pathlib import Path
from typing import NamedTuple

import grpc

from clawjury.access.watched import Watched
from clawjury.errors import InputError


class _Pair(NamedTuple):
    for_grpc: grpc.ServerCertificateConfiguration
    for_http: ssl.SSLContext


def grpc_credentials(certificate: Path, key: Path) -> grpc.ServerCredentials:
    current = Watched(_read, certificate, key)
    return grpc.dynamic_ssl_server_credentials(current().for_grpc, lambda: current().for_grpc)


def http_context(certificate: Path, key: Path) -> ssl.SSLContext:
    current, first = Watched(_read, certificate, key), _read(certificate, key).for_http
    first.sni_callback = lambda connection, *_: setattr(connection, "context", current().for_http)
    return first


def _read(certificate: Path, key: Path) -> _Pair:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise InputError(f"{certificate} and {key} are not a certificate and its plain key in PEM") from error
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    return _Pair(grpc.ssl_server_certificate_configuration([pair]), context)
