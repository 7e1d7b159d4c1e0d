"""A box as a Pod. Not in a Job: that controller's 20 requests a second would start only a few of them."""

import json
import secrets
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from clawjury.containers.plan import BOX_LABEL, ROLE_LABEL, USER, VOLUMES, Plan
from clawjury.containers.settings import Resources, Settings
from clawjury.digests import digest_of

PORT = 7443
SERVER_NAME = "porter"
MAIN = "main"
# After the other container ran out of memory, the sidecar has this long to hand its files back.
_GRACE_SECONDS = 30
_ACCESS = "/run/access"
_CONFINED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


class Access(NamedTuple):
    """Made for one Pod. The Pod gets only the token's digest, so whoever reads Pods cannot open one."""

    token: str
    certificate: bytes
    key: bytes

    @classmethod
    def make(cls) -> "Access":
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=30))
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return cls(secrets.token_urlsafe(32), certificate.public_bytes(pem), private)

    def files(self) -> dict[str, str]:
        """By the option that takes each."""
        tokens = [{"name": "caller", "sha256": digest_of(self.token.encode()), "roles": ["service"]}]
        return {
            "tls-cert": self.certificate.decode(),
            "tls-key": self.key.decode(),
            "tokens": json.dumps(tokens),
        }


def pod(name: str, plan: Plan, settings: Settings, access: Access) -> dict[str, Any]:
    labels = {**plan.labels, BOX_LABEL: name, ROLE_LABEL: plan.role}
    in_memory = {"medium": "Memory", "sizeLimit": f"{settings.files_mb}Mi"}
    shown = [
        {"path": file, "fieldRef": {"fieldPath": f"metadata.annotations['clawjury/{file}']"}}
        for file in access.files()
    ]
    spec = {
        **settings.pod,
        "restartPolicy": "Never",
        "activeDeadlineSeconds": int(settings.start_seconds + plan.seconds),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "initContainers": [_sidecar(plan, settings, access)],
        "containers": [_main(plan, settings)],
        "volumes": [
            # In memory a full volume refuses a write. On disk the Pod would be evicted, as if by our fault.
            *({"name": volume, "emptyDir": in_memory} for volume in ("files", "shm", "sidecar-tmp")),
            {"name": "access", "downwardAPI": {"items": shown}},
        ],
    }
    annotations = {f"clawjury/{file}": content for file, content in access.files().items()}
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _sidecar(plan: Plan, settings: Settings, access: Access) -> dict[str, Any]:
    options = [f"--listen=[::]:{PORT}", *(f"--{file}={_ACCESS}/{file}" for file in access.files())]
    folders = list(plan.folders())
    return {
        **_container("sidecar", settings.image("service"), settings.sidecar, settings),
        "restartPolicy": "Always",
        "command": _literal([*plan.sidecar_command, *options, f"--folder={folders[0]}"]),
        "env": [
            {"name": name, "value": _literal([value])[0]} for name, value in plan.sidecar_variables.items()
        ],
        "ports": [{"name": "porter", "containerPort": PORT}],
        # The next container starts after this. A folder that the kubelet made would belong to root.
        "lifecycle": {"postStart": {"exec": {"command": ["mkdir", "-p", *folders]}}},
        "volumeMounts": [
            {"name": "files", "mountPath": VOLUMES},
            {"name": "sidecar-tmp", "mountPath": "/tmp"},
            {"name": "access", "mountPath": _ACCESS, "readOnly": True},
        ],
    }


def _main(plan: Plan, settings: Settings) -> dict[str, Any]:
    mounts = [
        {"name": "files", "subPath": str(mount.volume), "mountPath": mount.place, "readOnly": mount.read_only}
        for mount in plan.all_mounts
    ]
    return {
        **_container(MAIN, plan.image, settings.resources(plan.role), settings),
        "command": _literal(plan.command),
        "workingDir": "/",
        "volumeMounts": [*mounts, {"name": "shm", "mountPath": "/dev/shm"}],
    }


def _container(name: str, image: str, given: Resources, settings: Settings) -> dict[str, Any]:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": settings.image_pull_policy,
        "securityContext": _CONFINED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": {
            "requests": {
                "cpu": str(min(given.request_cpus, given.cpus)),
                "memory": f"{min(given.request_memory_mb, given.memory_mb)}Mi",
            },
            "limits": {"cpu": str(given.cpus), "memory": f"{given.memory_mb}Mi"},
        },
    }


def _literal(words: list[str]) -> list[str]:
    """Kubernetes expands `$(NAME)`, and reads `$$` as one dollar."""
    return [word.replace("$", "$$") for word in words]
