"""The rules that can apply in each namespace, so that a review's cost does not grow with other tenants' rules."""

from collections.abc import Sequence

from webhooks.kube.objects import Labels
from webhooks.policy.section import PodRule, PodSection
from webhooks.review.context import Candidates

# Twice the namespaces that Kubernetes is tested with.
_MOST_REMEMBERED = 20_000


class RuleIndex:
    def __init__(self, sections: Sequence[PodSection]) -> None:
        self._rules = {each.id: [rule for rule in each.all_rules if isinstance(rule, PodRule)] for each in sections}
        self._by_namespace: dict[str, tuple[Labels | None, Candidates]] = {}
        # Most namespaces get the same rules as many others.
        self._distinct: dict[tuple[tuple[str, bool], ...], Candidates] = {}

    def candidates(self, namespace: str, labels: Labels | None) -> Candidates:
        """The store replaces a namespace's labels and never edits them, so identity shows that an answer holds."""
        remembered = self._by_namespace.get(namespace)
        if remembered is None or remembered[0] is not labels:
            if max(len(self._by_namespace), len(self._distinct)) >= _MOST_REMEMBERED:
                self._by_namespace.clear()
                self._distinct.clear()
            remembered = self._by_namespace[namespace] = labels, self._search(namespace, labels)
        return remembered[1]

    def _search(self, namespace: str, labels: Labels | None) -> Candidates:
        found: dict[str, list[tuple[PodRule, bool]]] = {}
        for section, rules in self._rules.items():
            verdicts = ((rule, rule.selects_all_in(namespace, labels)) for rule in rules)
            found[section] = [(rule, bool(verdict)) for rule, verdict in verdicts if verdict is not False]
        key = tuple((rule.id, is_settled) for pairs in found.values() for rule, is_settled in pairs)
        return self._distinct.setdefault(key, found)
