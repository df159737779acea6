"""Programs from conda-forge, installed into the user's cache on first use."""

import asyncio
import fcntl
import os
import re
import sys
from pathlib import Path

from webhooks.errors import UserError

_VERSION = os.environ.get("KUBE_ADMIT_KUBERNETES", "1.34.3")
_CONTROL_PLANE = (f"kubernetes-server={_VERSION}", f"kubernetes-client={_VERSION}", "etcd")
_PACKAGES = {
    **dict.fromkeys(("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"), _CONTROL_PLANE),
    "helm": ("kubernetes-helm=4",),
    "kustomize": ("kustomize=5",),
    "opa": ("opa=1.17",),
    "kyverno": ("kyverno-cli=1.17",),
    "promtool": ("prometheus=2",),
    "conftest": ("conftest=0.68",),
}


def binary(name: str) -> str:
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (given := Path(assets, name)).exists():
        return str(given.absolute())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kube-admit")
    packages = _PACKAGES[name]
    prefix = cache / re.sub(r"[^\w.]", "-", packages[0])
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Installing {', '.join(packages)} from conda-forge into {prefix}", file=sys.stderr)
            asyncio.run(_install(packages, prefix, cache / "downloads"))
            (prefix / "complete").touch()
    return str(prefix / "bin" / name)


async def _install(packages: tuple[str, ...], prefix: Path, downloads: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, target_prefix=prefix, cache_dir=downloads, show_progress=sys.stderr.isatty())
    # rattler's errors share no base class.
    except Exception as error:
        raise UserError(
            f"cannot install from conda-forge: {error}. KUBEBUILDER_ASSETS may name a folder instead"
        ) from None
