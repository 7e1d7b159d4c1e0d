"""Tokens and certificates for services on TCP."""

import json
import os
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import trustme

from tests.support.cli import COMMAND

ROLES = ("submit", "read", "agent", "service")
TOKENS = {name: f"the-token-of-{name}-in-tests" for name in (*ROLES, "granted")}
GRANTS = {"models": ["house"], "hosts": ["127.0.0.1"], "images": ["team/*"], "unguarded": True}


class Access:
    def __init__(self, folder):
        self.tokens, self.certificate, self.key = (folder / name for name in ("tokens", "cert", "key"))
        self.authority = folder / "authority"
        entries = [{"name": role, "token": TOKENS[role], "roles": [role]} for role in ROLES]
        entries.append({"name": "granted", "token": TOKENS["granted"], "roles": ["submit"], "grants": GRANTS})
        self.tokens.write_text(json.dumps(entries))
        self.renew()
        self.options = [f"--tokens={self.tokens}", f"--tls-cert={self.certificate}", f"--tls-key={self.key}"]

    def renew(self):
        """A new certificate, from a new authority."""
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1", "clawjury-orchestrator")
        issued.private_key_pem.write_to_path(self.key)
        issued.cert_chain_pems[0].write_to_path(self.certificate)
        authority.cert_pem.write_to_path(self.authority)

    def variables(self, name):
        return {"CLAWJURY_TOKEN": TOKENS[name], "CLAWJURY_CA_FILE": str(self.authority)}

    def ask_model(self, url, token):
        """The status of one call through a server's gateway."""
        body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 20}
        request = urllib.request.Request(
            f"{url}/v1/chat/completions", json.dumps(body).encode(), {"authorization": f"Bearer {token}"}
        )
        try:
            with urllib.request.urlopen(
                request, context=ssl.create_default_context(cafile=self.authority)
            ) as answer:
                return answer.status if json.load(answer)["choices"] else None
        except urllib.error.HTTPError as error:
            return error.code

    def start(self, service, *options, listen="127.0.0.1:0", variables=()):
        environment = {**os.environ, **self.variables("service"), **dict(variables)}
        command = [*COMMAND, "serve", service, f"--listen={listen}", *self.options, *options]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)

    @contextmanager
    def serving(self, service, *options):
        with self.start(service, *options) as process:
            try:
                yield address_of(process)
            finally:
                process.terminate()


def address_of(process):
    line = process.stdout.readline()
    assert line, "the service did not start"
    return line.split()[-1]
