"""`check` on many objects, beside conftest and beside itself on fewer."""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.setting import POLICY, REGO, Row, Setting, namespaces
from demonstration import own_manifests
from demonstration.tour import EXAMPLES
from devcluster.binaries import binary
from devcluster.processes import Process
from devcluster.replica import KUBE_ADMIT
from webhooks.errors import UserError
from webhooks.kube import kinds, workloads
from webhooks.manifests.files import to_yaml
from webhooks.manifests.manifest import without_nulls
from webhooks.review.request import SUBJECT_KINDS

_ROUNDS, _PER_FILE = 3, 20


def _write_objects(setting: Setting, count: int) -> Path:
    """Pods and workloads over and over, each with its own name, and without classes that our cluster lacks."""
    found = own_manifests.read([str(setting.manifests or EXAMPLES / "manifests")])
    samples = [(each, kind) for each in found if (kind := SUBJECT_KINDS.get(each.type_meta)) and kind is not kinds.NODE]
    names, values = [each["metadata"]["name"] for each in namespaces()], []
    for index, (sample, kind) in zip(range(count), itertools.cycle(samples)):
        value = pod = without_nulls(sample.value)
        value["metadata"] |= {"name": f"object-{index}", "namespace": names[index * 7 % 59]}
        for step in workloads.template_path(kind):
            pod = pod[step]
        for field in ("priorityClassName", "runtimeClassName"):
            pod["spec"].pop(field, None)
        values.append(value)
    folder = setting.home / str(count)
    folder.mkdir()
    for start in range(0, count, _PER_FILE):
        (folder / f"{start}.yaml").write_text(to_yaml(values[start : start + _PER_FILE]))
    return folder


def _run(setting: Setting, command: Sequence[object]) -> tuple[float, float, str]:
    """Seconds, peak MiB and output."""
    log, peak, started = setting.home / "output", 0.0, time.perf_counter()
    log.write_text("")
    process = Process(list(map(str, command)), log)
    try:
        while process.child.poll() is None:
            # It may end between the two calls.
            with contextlib.suppress(KeyError):
                peak = process.resident_mib(peak=True)
            time.sleep(0.01)
    finally:
        process.stop()
    return time.perf_counter() - started, peak, log.read_text()


def measure(setting: Setting) -> Iterator[Row]:
    few, many = _write_objects(setting, 1000), _write_objects(setting, 10_000)
    check = [*KUBE_ADMIT, "check", f"--policy={POLICY}", f"--cluster={setting.snapshot}"]
    policies = [f"--policy={REGO / name}" for name in ("rules.rego", "main.rego")]
    conftest = [binary("conftest"), "test", *policies, f"--data={setting.rego_data}", "--no-color", many]
    rounds = [[_run(setting, each) for each in ([*check, many], conftest, [*check, few])] for _ in range(_ROUNDS)]
    ours = set(re.findall(r"^DENY \S+ \S+/(object-\d+)", rounds[0][0][2], re.MULTILINE))
    if not ours or ours != set(re.findall(r"^FAIL .* (object-\d+):", rounds[0][1][2], re.MULTILINE)):
        raise UserError("conftest's verdicts differ from ours, so there is nothing to compare")
    (seconds, peer_seconds, few_seconds), (mib, _, few_mib) = (
        [median(run[column] for run in side) for side in zip(*rounds, strict=True)] for column in (0, 1)
    )
    result = f"{peer_seconds / seconds:.1f}x ({seconds:.1f} s against {peer_seconds:.1f} s)"
    yield Row("`check` on 10,000 objects, beside conftest", result, "at least 2x", peer_seconds >= 2 * seconds)
    result = f"time {seconds / few_seconds:.1f}x, memory {mib / few_mib:.1f}x ({mib:.0f} MiB)"
    yield Row(
        "`check` on 10,000 objects beside 1,000",
        result,
        "linear: within 10x",
        max(seconds / few_seconds, mib / few_mib) <= 10,
    )
