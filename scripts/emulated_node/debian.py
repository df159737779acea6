"""Debian systems in folders, which are kept in the user's cache."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from devcluster.binaries import cache_folder
from webhooks.errors import UserError

HOME = cache_folder() / "node"


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise UserError(f"{command[0]} failed: {(done.stdout + done.stderr)[-2000:]}")
    return done.stdout.strip()


def system(*packages: str) -> Path:
    root = HOME / f"debian-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:8]}"
    if not root.exists():
        draft = root.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        # In a mount namespace of its own, so that an interrupted run leaves nothing mounted.
        run(
            "unshare",
            "--mount",
            "debootstrap",
            "--variant=minbase",
            f"--include={','.join(packages)}",
            "bookworm",
            draft,
        )
        for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "usr/share/man"):
            shutil.rmtree(draft / unused)
        draft.rename(root)
    return root
