"""What ordinary reviews suffer while another client sends the costliest objects."""

import itertools
import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks import costly, nodes, reviews
from benchmarks.setting import CLASSES, POLICY, Row, Setting, namespaces
from devcluster.replica import Replica
from webhooks.errors import UserError
from webhooks.registration import TIMEOUT_SECONDS

# The API server takes a request of 3 MiB.
_BYTES, _SENDERS, _ROUNDS, _SECONDS = 3 * 2**20, 2, 3, 6


def _largest(setting: Setting) -> Iterator[bytes]:
    review = reviews.in_namespace(setting.review, "batch-0")
    for make in costly.OBJECTS.values():
        few, more = (len(json.dumps(make(review, count), separators=(",", ":"))) for count in (10_000, 11_000))
        yield json.dumps(make(review, _BYTES * 1000 // (more - few)), separators=(",", ":")).encode()


def measure(setting: Setting) -> Iterator[Row]:
    corpus, bodies, policy = reviews.varied(setting), list(_largest(setting)), setting.home / "policy.yaml"
    policy.write_text(f"{POLICY.read_text()}fit: {{mode: enforce}}\n")
    items = [*CLASSES, *namespaces(), *map(nodes.realistic_node, range(100)), *nodes.pools_and_daemon_sets()]
    snapshot = setting.write("cluster.json", {"apiVersion": "v1", "kind": "List", "items": items})
    flags = [f"--policy={policy}", f"--cluster={snapshot}", f"--cert-dir={setting.cert_dir}"]
    turns, waits, late = itertools.cycle(bodies), list[float](), list[bool]()
    with Replica(setting.home, flags) as replica, ThreadPoolExecutor(_SENDERS) as pool:
        url = f"{replica.ready().url}/validate"

        def harass(done: threading.Event) -> None:
            while not done.is_set():
                started, response = time.perf_counter(), reviews.ask(setting, url, next(turns))
                waits.append(time.perf_counter() - started)
                late.append("in time" in str(response.get("status") or response.get("warnings")))
                if response["allowed"] and not late[-1]:
                    raise UserError("a costly object that breaks the policy was allowed")

        quiet, harassed = [], []
        for _ in range(_ROUNDS):
            quiet.append(reviews.send(setting, url, corpus, _SECONDS).p99_ms)
            done = threading.Event()
            senders = [pool.submit(harass, done) for _ in range(_SENDERS)]
            try:
                harassed.append(reviews.send(setting, url, corpus, _SECONDS).p99_ms)
            finally:
                done.set()
            for sender in senders:
                sender.result()
    result = f"{median(harassed) / median(quiet):.1f}x ({median(harassed):.1f} against {median(quiet):.1f} ms)"
    yield Row("p99 of ordinary reviews beside objects of 3 MiB, against without them", result)
    result = f"{max(waits):.1f} s; {sum(late)} of {len(late)} were `TooCostly`"
    yield Row(
        "The slowest answer to such an object",
        result,
        f"under the {TIMEOUT_SECONDS} s timeout",
        max(waits) < TIMEOUT_SECONDS,
    )
