"""`check` on a repository of many releases, and on one very large List."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.checking import timed
from benchmarks.setting import POLICY, Row, Setting, typical_pod
from devcluster.binaries import binary
from devcluster.replica import KUBE_ADMIT
from webhooks.errors import UserError
from webhooks.manifests.files import to_yaml

_RELEASES, _LIST_BYTES = 300, 100_000_000
_CHART = Path(__file__).parents[2] / "deploy/helm/kube-admit"


def _releases(setting: Setting, check: list[object]) -> Row:
    """Each has values of its own, so none is spared by being rendered once."""
    folder, commands = setting.home / "fleet", []
    shutil.copytree(_CHART, folder / "chart")
    for index in range(_RELEASES):
        values = {"resources": {"requests": {"cpu": f"{100 + index}m"}}}
        chart = {"spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}}
        metadata = {"name": f"app-{index}", "namespace": "team-1"}
        release = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata}
        (folder / f"{index}.yaml").write_text(to_yaml([release | {"spec": {"chart": chart, "values": values}}]))
        file = setting.write(f"values-{index}.json", values)
        commands.append(shlex.join([binary("helm"), "template", f"app-{index}", f"{folder}/chart", f"--values={file}"]))
    path = f"PATH={os.path.dirname(binary('helm'))}"
    ours, _, report = timed(setting, ["env", path, *check, folder])
    (setting.home / "each.sh").write_text("\n".join(commands))
    theirs, _, rendered = timed(setting, ["sh", "-e", setting.home / "each.sh"])
    if not report.count(" Deployment ") == rendered.count("\nkind: Deployment") == _RELEASES:
        raise UserError("not every release was rendered, so there is nothing to compare")
    measure = f"`check` on {_RELEASES} HelmReleases, beside `helm template` for each in turn"
    return Row(
        measure, f"{theirs / ours:.1f}x ({ours:.1f} s against {theirs:.1f} s)", "at least 1.5x", theirs >= 1.5 * ours
    )


def _large_list(setting: Setting, check: list[object]) -> Row:
    pod, file = typical_pod("team-1"), setting.home / "large.yaml"
    pod["metadata"]["name"] = "store"
    item = to_yaml([{"items": [pod]}]).removeprefix("items:\n")
    count, peaks = _LIST_BYTES // len(item), []
    for text in ("apiVersion: v1\nitems:\n" + item * count + "kind: List\n", f"---\n{to_yaml([pod])}" * count):
        # Comments make the two files the same size.
        file.write_text(text + "#        \n" * ((_LIST_BYTES - len(text)) // 10))
        _, peak, report = timed(setting, [*check, file], weigh=True)
        if f"{count} objects checked" not in report.replace(",", ""):
            raise UserError("not every object of the large file was checked")
        peaks.append(peak)
    result = f"{peaks[0] / peaks[1]:.2f}x ({peaks[0]:.0f} against {peaks[1]:.0f} MiB)"
    return Row(
        "`check`'s memory on a List of 100 MB, beside the same as documents",
        result,
        "no more",
        round(peaks[0] / peaks[1], 2) <= 1,
    )


def measure(setting: Setting) -> Iterator[Row]:
    check: list[object] = [*KUBE_ADMIT, "check", f"--policy={POLICY}", f"--cluster={setting.snapshot}"]
    yield _releases(setting, check)
    yield _large_list(setting, check)
