"""Prometheus metrics. But for a bounded number of namespaces, no label's value comes from a request."""

import functools
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from webhooks import __version__
from webhooks.messages import logs
from webhooks.policy import Policy
from webhooks.review.decision import Decision
from webhooks.review.finding import Outcome

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
# Past this many series, a further namespace is counted as `(other)`.
MOST_VIOLATION_SERIES = 2000


class _DroppedLogLines(Collector):
    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("kube_admit_log_lines_dropped", "Lines that stderr would not take.", logs.dropped())


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._gauge("build_info", "The running release.", "version").labels(__version__).set(1)
        decisions = self._counter("decisions", "What each rule did.", "rule", "outcome")
        durations = Histogram(
            "kube_admit_review_duration_seconds",
            "From a review's headers to its answer.",
            ["phase", "kind", "outcome"],
            registry=self.registry,
            buckets=_BUCKETS,
        )
        # Looking a child up costs more than updating it.
        self._decision = functools.cache(decisions.labels)
        self._duration = functools.cache(durations.labels)
        self._violations = self._counter(
            "violations", "Violations by where they occur.", "namespace", "rule", "outcome"
        )
        self._violation_series: set[tuple[str, str, str]] = set()
        self._exception_expiry = self._gauge(
            "exception_expiry_timestamp_seconds", "When each lasting one ends.", "exception"
        )
        self.failures = self._counter("failed_requests", "Requests that got no decision, by HTTP status.", "code")
        self.policy_reload_failures = self._counter("policy_reload_failures", "Edits of the policy that were refused.")
        self.policy_current = self._gauge("policy_current", "0 while the file differs from the policy in use.")
        self.refused_objects = self._gauge("refused_policy_objects", "Objects whose latest version is not in force.")
        self.certificate_failures = self._counter("certificate_failures", "Failures to load or renew certificates.")
        self.certificate_expiry = self._gauge(
            "certificate_expiry_timestamp_seconds", "When the leaf and the CA expire.", "certificate"
        )
        self.registration = self._gauge("registration", "1 for the state of our registration.", "state")
        self.guard_coarseness = self._gauge(
            "guard_coarseness", "From 1 to 5, for guards that had to be coarsened.", "section"
        )
        self.registry.register(_DroppedLogLines())
        self._cache_age = self._gauge("cache_age_seconds", "Since the API server last confirmed these facts.", "kind")

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"kube_admit_{name}_total", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"kube_admit_{name}", meaning, labels, registry=self.registry)

    def track_cache_ages(self, ages: Mapping[str, Callable[[], float]]) -> None:
        self._cache_age.clear()
        for kind, age in ages.items():
            self._cache_age.labels(kind).set_function(age)

    def show_exceptions(self, policy: Policy) -> None:
        self._exception_expiry.clear()
        for exception in policy.exceptions:
            if not exception.is_brief:
                self._exception_expiry.labels(exception.name).set(exception.ends)

    def _count_violation(self, namespace: str, rule: str, outcome: str) -> None:
        series = namespace[:63], rule, outcome
        if series not in self._violation_series and len(self._violation_series) >= MOST_VIOLATION_SERIES:
            series = "(other)", rule, outcome
        self._violation_series.add(series)
        self._violations.labels(*series).inc()

    def count(self, phase: str, kind: str, namespace: str, outcome: str, decision: Decision, seconds: float) -> None:
        self._duration(phase, kind, outcome).observe(seconds)
        for rule in decision.applied:
            self._decision(rule, "patched").inc()
        if decision.violations or decision.warnings or decision.excepted:
            for rule, result in {
                (each.rule, each.outcome) for each in (*decision.violations, *decision.warnings, *decision.excepted)
            }:
                self._decision(rule, result).inc()
                if result is not Outcome.WARN:
                    self._count_violation(namespace, rule, result)
