"""Checks that this machine can run trials, and names the fix where it cannot."""

import asyncio
import platform
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clawjury import keys
from clawjury.chromium import CHROMIUM_VARIABLE, find_chromium
from clawjury.errors import ClawjuryError, MachineError
from clawjury.sandbox import HOME, Sandbox, View
from clawjury.spec import LOCAL

_INSTALLERS = {
    "debian": "sudo apt-get install",
    "fedora": "sudo dnf install",
    "arch": "sudo pacman -S",
    "suse": "sudo zypper install",
}
_APPARMOR_FIX = (
    "AppArmor keeps bubblewrap from user namespaces. Allow them to it alone:\n"
    "printf 'abi <abi/4.0>,\\nprofile bwrap {bwrap} flags=(unconfined) {{\\n  userns,\\n}}\\n'"
    " | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
)


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str | None = None


async def examine(backend: str = LOCAL, *, browser: bool = True, thorough: bool = False) -> list[Finding]:
    """With `thorough`, Chromium and the runner are started too, which takes a second."""
    if backend != LOCAL:
        return [await _containers(backend, browser), _key()]
    findings = [await _sandbox(), _key()]
    if thorough and findings[0].ok:
        findings.append(await _runner())
    if browser:
        findings.append(await _chromium(start=thorough and findings[0].ok))
    return findings


async def require(backend: str = LOCAL, *, browser: bool) -> None:
    if faults := [finding for finding in await examine(backend, browser=browser) if not finding.ok]:
        raise MachineError("\n".join(f"{fault.detail}\nFix: {fault.fix}" for fault in faults))


def install_command(package: str, family: list[str]) -> str:
    if package == "chromium" and "ubuntu" in family:
        # Ubuntu's own package is a snap.
        return f"{sys.executable} -m playwright install --with-deps chromium"
    installer = next((_INSTALLERS[name] for name in family if name in _INSTALLERS), None)
    return f"{installer} {package}" if installer else f"install {package} with your package manager"


def namespace_fix(bwrap: str, settings: Path = Path("/proc/sys")) -> str:
    def setting(name: str) -> str | None:
        path = settings / name.replace(".", "/")
        return path.read_text().strip() if path.exists() else None

    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR_FIX.format(bwrap=bwrap)
    for name, wanted in (("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 16384)):
        if setting(name) == "0":
            return f"sudo sysctl -w {name}={wanted}"
    return (
        "allow user namespaces. In Docker, start the container with --security-opt seccomp=unconfined"
        " --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
    )


def _family() -> list[str]:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        return [release["ID"], *release.get("ID_LIKE", "").split()]
    return []


async def _sandbox() -> Finding:
    if sys.platform != "linux":
        return Finding("sandbox", False, "the sandbox needs Linux", "start Docker, and give --backend docker")
    if not (bwrap := shutil.which("bwrap")):
        return Finding(
            "sandbox", False, "bubblewrap is not installed", install_command("bubblewrap", _family())
        )
    try:
        await (await Sandbox(["true"]).start()).close()
    except MachineError as error:
        return Finding("sandbox", False, str(error), namespace_fix(bwrap))
    return Finding("sandbox", True, bwrap)


async def _containers(backend: str, browser: bool) -> Finding:
    from clawjury.containers import fleet

    try:
        async with fleet.opened(backend) as boxes:
            for part in ("service", "agent", *["browser"] * browser):
                await boxes.engine.check_image(boxes.settings.image(part))
    except MachineError as error:
        detail, _, fix = str(error).partition("\nFix: ")
        return Finding(backend, False, detail, fix or "see docs/deploying.md")
    return Finding(backend, True, boxes.settings.image("*"))


async def _runner() -> Finding:
    from clawjury.runner import Jail, Runner

    try:
        async with Runner() as runner:
            await runner.command(["true"], Jail())
    except MachineError as error:
        return Finding("runner", False, str(error), namespace_fix(shutil.which("bwrap") or ""))
    return Finding("runner", True, "setup scripts and verifiers get namespaces of their own")


async def _chromium(*, start: bool) -> Finding:
    fix = f"{install_command('chromium', _family())}, or set {CHROMIUM_VARIABLE} to one"
    try:
        chromium = find_chromium()
    except MachineError as error:
        return Finding("chromium", False, str(error), fix)
    if start:
        flags = ["--headless", f"--user-data-dir={HOME}", "--dump-dom", "data:text/html,<p id=alive>"]
        confined = await Sandbox([str(chromium.program), *flags], View([chromium.program.parent])).start()
        try:
            output = (await asyncio.wait_for(confined.output.read(), 60)).decode(errors="replace")
        except TimeoutError:
            output = "no answer in 60 s"
        await confined.close()
        if 'id="alive"' not in output:
            fix = namespace_fix(shutil.which("bwrap") or "") if "sandbox" in output.lower() else fix
            return Finding(
                "chromium", False, f"Chromium does not run in the sandbox: {output[-500:].strip()}", fix
            )
    return Finding("chromium", True, f"{chromium.program} {chromium.version}")


def _key() -> Finding:
    try:
        return Finding("signing key", True, keys.format_key(keys.signing_key().public_key()))
    except ClawjuryError as error:
        return Finding(
            "signing key",
            False,
            str(error),
            "openssl genpkey -algorithm ed25519 -out FILE, then --signing-key FILE",
        )
