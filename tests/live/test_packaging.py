"""Installed away from the checkout, in each way that we offer."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from devcluster.binaries import binary
from tests.support.objects import ROOT, container, pod

CAP = "requests: {rules: [{name: cap, maxPod: {cpu: 8}}]}"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy(name, target):
    (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, target)


def pip_install(home, requirement):
    run(sys.executable, "-m", "venv", home / "venv")
    run(home / "venv/bin/pip", "install", "--no-compile", requirement)
    return home / "venv/bin/kube-admit"


def from_a_wheel(home):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", home, ROOT)
    return pip_install(home, *home.glob("*.whl"))


def from_a_git_url(home):
    (home / "repository").mkdir()
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "certs", "webhooks"):
        copy(name, home / "repository" / name)
    git = (
        "git",
        "-C",
        home / "repository",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    )
    for step in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        run(*git, *step)
    return pip_install(home, f"git+file://{home / 'repository'}")


def by_the_dockerfiles_steps(home):
    """Its COPY and RUN lines, with a folder for the image's root. No container engine is involved."""
    text = re.sub(r"(?<=[ \"])/(?=src|opt)", f"{home}/", (ROOT / "deploy/Dockerfile").read_text())
    (home / "src").mkdir()
    for instruction, rest in re.findall(r"^(COPY|RUN) (?!--from)(.*)", text, re.MULTILINE):
        if instruction == "RUN":
            run(*(sys.executable if word == "python" else word for word in rest.split()))
        else:
            *names, target = rest.split()
            for name in names:
                copy(name, target)
    shutil.rmtree(home / "src")
    return Path(re.search(r'ENTRYPOINT \["(.*)"\]', text)[1])


@pytest.mark.parametrize("install", [from_a_wheel, from_a_git_url])
def test_the_installed_command_serves(cluster, tmp_path_factory, monkeypatch, install):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home = tmp_path_factory.mktemp("install")
    monkeypatch.chdir(home)
    program = install(home)
    assert "mode: warn" in run(program, "init")
    path = {"PATH": f"{program.parent}{os.pathsep}{os.defpath}"}
    assert "kube-admit" in run(binary("kubectl"), "admit", "--version", env=cluster.plane.environment | path)
    cluster.write_policy(CAP)
    cluster.start("--register", "--url={url}", program=[str(program)]).registered()
    cluster.wait_until_called()
    assert "the most is 8" in cluster.client.create(pod(container(cpu=9), namespace="default")).message
