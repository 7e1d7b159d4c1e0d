"""Regenerate the Python stubs and their types from `protos/`, into `src/` or the folder given."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLUGINS = Path(sys.executable).parent


def protoc(pattern: str, *options: str) -> None:
    protos = sorted(str(path) for path in (ROOT / "protos").rglob(pattern))
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/protos", *options, *protos], check=True
    )


if __name__ == "__main__":
    out = sys.argv[1] if sys.argv[1:] else ROOT / "src"
    protoc("*.proto", f"--python_out={out}", f"--mypy_out=quiet:{out}", f"--plugin={PLUGINS}/protoc-gen-mypy")
    protoc(
        "*_service.proto",
        f"--grpc_python_out={out}",
        f"--mypy_grpc_out=quiet,only_async:{out}",
        f"--plugin={PLUGINS}/protoc-gen-mypy_grpc",
    )
