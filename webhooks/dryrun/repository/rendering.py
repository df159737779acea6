"""Building a kustomization and rendering a chart: within a time limit, with no network and no plugin."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from webhooks.dryrun.repository.kustomizations import Kustomization
from webhooks.manifests import files

SECONDS = 60
# Charts refuse Helm's own default, which is older than any release that we run on.
_KUBERNETES = "1.34.0"
# No connection can be made to port 0, so whatever a program would still fetch fails at once.
_NO_PROXY_THERE = "http://127.0.0.1:0"


class NotRendered(Exception):
    def __init__(self, why: str, *command: str) -> None:
        super().__init__(f"{why}. Run `{shlex.join(command)} | kube-admit check ... -`")


def _run(command: list[str], home: str, advice: tuple[str, ...]) -> bytes:
    """With a home of its own the program finds no plugin and no cluster, and with no PATH it finds no git."""
    env = {"HOME": home, "PATH": home, "KUBECONFIG": os.devnull, "HELM_NO_PLUGINS": "1", "KUBERC": "off"}
    env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), _NO_PROXY_THERE)
    output = os.path.join(home, "output")
    try:
        with open(output, "wb") as stream:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=stream, stderr=subprocess.PIPE, env=env, timeout=SECONDS
            )
    except subprocess.TimeoutExpired:
        raise NotRendered(f"{advice[0]} did not finish in {SECONDS} s", *advice) from None
    except OSError as error:
        raise NotRendered(f"{advice[0]} cannot be run: {error.strerror}", *advice) from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").partition("\nUse --debug")[0].split())
        raise NotRendered(f"{advice[0]} failed: {said[-400:]}", *advice)
    return files.read_bytes(output)


def _program(name: str) -> str | None:
    """Never one from the working directory, which may be the repository that is being checked."""
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))


def build(kustomization: Kustomization) -> tuple[bytes, str]:
    """The objects, and the folder that their origin annotations are relative to."""
    kustomize, kubectl = _program("kustomize"), _program("kubectl")
    advice = (
        *(("kubectl", "kustomize") if kubectl and not kustomize else ("kustomize", "build")),
        kustomization.folder,
    )
    if not (program := kustomize or kubectl):
        raise NotRendered("neither kustomize nor kubectl is installed", *advice)
    if kustomization.remote:
        raise NotRendered(f"it needs {kustomization.remote[0]}, which is not here, and nothing is fetched", *advice)
    with tempfile.TemporaryDirectory() as temporary:
        home = os.path.realpath(temporary)
        # A kustomization around the user's asks for origins without touching theirs.
        resource = os.path.relpath(os.path.realpath(kustomization.folder), home)
        wrapper = {"resources": [resource], "buildMetadata": ["originAnnotations"]}
        Path(home, "kustomization.yaml").write_text(json.dumps(wrapper))
        return _run([program, advice[1], home], home, advice), home


def render(chart: str, namespace: str) -> bytes:
    advice = ("helm", "template", chart, "--values", "YOUR_VALUES")
    if not (helm := _program("helm")):
        raise NotRendered("helm is not installed", *advice)
    command = [helm, "template", os.path.abspath(chart), f"--namespace={namespace}", f"--kube-version={_KUBERNETES}"]
    # Helm downloads whatever a schema refers to.
    if any(re.search(rb'"\$ref"\s*:\s*"http', each.read_bytes()) for each in Path(chart).rglob("values.schema.json")):
        command.append("--skip-schema-validation")
    with tempfile.TemporaryDirectory() as home:
        return _run(command, home, advice)
