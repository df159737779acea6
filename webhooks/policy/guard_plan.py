"""Turning guards into the selectors and conditions of webhooks that fail closed.

A condition cannot see a namespace's labels. So the doubtful pods are kept as a union of branches, each with
requirements on the namespace, for a webhook's selector, and CEL for all else.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from webhooks.facts import FactsView
from webhooks.kube import cel, classes, devices, names, pod_cel
from webhooks.kube.admission.plugins import toleration_for
from webhooks.kube.kinds import NAMESPACE_NAME_LABEL
from webhooks.kube.selectors import Expression
from webhooks.policy import Policy
from webhooks.policy.guard import Also, Guard, Pods, StandingGrant
from webhooks.policy.matching import PodMatch

# Past any of these limits fewer pods are spared, which only adds doubt.
_MOST_BRANCHES = 16
# The API server takes 100,000 characters in an expression, and stops one at a cost of 1,000,000.
_MOST_CHARACTERS, _MOST_COST = 60_000, 800_000
# What an operator and its brackets add between two terms.
_JOINT = 16

Requirements = tuple[Expression, ...]


@dataclass(frozen=True)
class Entry:
    namespaces: Requirements
    also: Also
    doubt: str


@dataclass(frozen=True)
class _Branch:
    namespaces: Requirements = ()
    terms: tuple[str, ...] = ()


def plan(policy: Policy, facts: FactsView) -> list[Entry]:
    """Rules that share their selectors share an entry, since the API server pays for each condition that it runs."""
    doubts: dict[tuple[Requirements, Also], dict[str, list[str]]] = {}
    for guard in _guards(policy, facts):
        for branch in _branches(guard):
            by_keeps = doubts.setdefault((branch.namespaces, guard.also), {})
            by_keeps.setdefault(guard.keeps, []).append(cel.all_of(*branch.terms))
    entries = [
        Entry(namespaces, also, doubt)
        for (namespaces, also), by_keeps in doubts.items()
        for doubt in _packed(list(_paired(by_keeps)))
    ]
    return _joined_by_name(entries)


def _guards(policy: Policy, facts: FactsView) -> Iterator[Guard]:
    grants = [grant for section in policy.enforcing.pod_sections for grant in section.standing_grants(facts)]
    for name, runtime_class in sorted(facts.runtime_classes.items()):
        pods = Pods(holds=f"{pod_cel.text_field('runtimeClassName')} == {cel.quoted(name)}")
        grants.append(StandingGrant(pods, classes.tolerations(runtime_class)))
    if policy.enforcing.tolerates_resources:
        grants += [wider for grant in grants for wider in _with_resource_tolerations(grant)]
    if policy.enforcing.names_devices:
        # A condition cannot see which resource a DeviceClass stands for.
        yield Guard("devices", keeps=cel.negated(pod_cel.is_requesting([f"{devices.PREFIX}*"])))
    for section in policy.enforcing.pod_sections:
        for guard in section.guards(facts, grants):
            if guard.keeps != cel.TRUE:
                yield replace(guard, spared=[*guard.spared, *_excepted(guard, section.id, policy)])


def _with_resource_tolerations(grant: StandingGrant) -> Iterator[StandingGrant]:
    for key in dict.fromkeys(each.key for each in grant.tolerations if names.is_extended_resource(each.key)):
        pods = replace(grant.pods, holds=cel.all_of(grant.pods.holds, pod_cel.is_requesting([key])))
        yield StandingGrant(pods, [*grant.tolerations, toleration_for(key)])


def _excepted(guard: Guard, section: str, policy: Policy) -> Iterator[Pods]:
    """CEL has no clock, so only an exception that never expires spares a pod. Nor are workloads traced."""
    for exception in policy.exceptions:
        if (
            exception.expires != "never"
            or exception.match.workloads
            or not {guard.rule, section} & set(exception.rules)
        ):
            continue
        if exception.raised and guard.keeps_raised:
            yield Pods(exception.match, holds=guard.keeps_raised(exception.raised))
        elif not exception.raised and (exception.skip_patch or not guard.is_patch):
            yield Pods(exception.match)


def _split(match: PodMatch | None, *, names_in_selector: bool = True) -> tuple[Requirements, str]:
    """What a match asks of the namespace's labels, and the CEL for the rest."""
    if match is None:
        return (), cel.TRUE
    requirements = list(match.namespace_selector.requirements) if match.namespace_selector else []
    terms = []
    if match.namespaces and names_in_selector and all(map(names.is_namespace, match.namespaces)):
        requirements.append(Expression(NAMESPACE_NAME_LABEL, "In", match.namespaces))
    elif match.namespaces:
        terms.append(cel.matches_any(pod_cel.NAMESPACE, match.namespaces))
    if match.pod_selector:
        terms += map(pod_cel.has_label, match.pod_selector.requirements)
    if match.service_accounts:
        terms.append(cel.matches_any(pod_cel.ACCOUNT, match.service_accounts))
    if match.requesting:
        terms.append(pod_cel.is_requesting(match.requesting))
    return tuple(requirements), cel.all_of(*terms)


def _narrowed(present: Requirements, new: Expression) -> Requirements | None:
    """None if no namespace can meet them all."""
    for index, old in enumerate(present):
        if old.key != new.key:
            continue
        if old == new.opposite or old.rules_out(new) or new.rules_out(old):
            return None
        if old == new or old.rules_out(new.opposite):
            return present
        if old.operator == new.operator == "NotIn":
            merged = Expression(old.key, "NotIn", tuple(dict.fromkeys((*old.values, *new.values))))
            return (*present[:index], merged, *present[index + 1 :])
    return (*present, new)


def _without(branch: _Branch, requirements: Requirements, holds: str) -> list[_Branch]:
    """The branch, less the pods that meet all of these."""
    if any(_narrowed(branch.namespaces, each) is None for each in requirements):
        return [branch]
    outside = (_narrowed(branch.namespaces, each.opposite) for each in requirements)
    left = [replace(branch, namespaces=each) for each in outside if each is not None]
    if holds != cel.TRUE:
        left.append(replace(branch, terms=(*branch.terms, cel.negated(holds))))
    return left


def _is_affordable(expression: str) -> bool:
    return len(expression) <= _MOST_CHARACTERS and pod_cel.cost(expression) <= _MOST_COST


def _branches(guard: Guard) -> list[_Branch]:
    requirements, holds = _split(guard.scope.match)
    branches = [_Branch(requirements, (holds, guard.scope.holds))]
    for pods in (*(Pods(match) for match in guard.scope.exclude), *guard.spared):
        if pods.match and guard.scope.match and pods.match.is_apart_from(guard.scope.match):
            continue
        excluded = [_split(match, names_in_selector=False) for match in pods.exclude]
        if any(needs_labels for needs_labels, _ in excluded):
            continue
        # A selector makes a branch of its own, which is worth it only where no CEL is left over.
        is_plain = pods.holds == cel.TRUE and not excluded and not (pods.match and pods.match.reads_pod)
        requirements, holds = _split(pods.match, names_in_selector=is_plain)
        holds = cel.all_of(holds, *(cel.negated(each) for _, each in excluded), pods.holds)
        fewer = list(dict.fromkeys(each for branch in branches for each in _without(branch, requirements, holds)))
        if len(fewer) <= _MOST_BRANCHES and all(_is_affordable("".join((*each.terms, guard.keeps))) for each in fewer):
            branches = fewer
    return branches


def _runs(terms: Sequence[str], beside: str = "") -> Iterator[list[str]]:
    """The terms in order, in groups that one expression can afford."""
    run: list[str] = []
    characters, cost = len(beside), pod_cel.cost(beside)
    for term in dict.fromkeys(terms):
        characters, cost = characters + len(term) + _JOINT, cost + pod_cel.cost(term) + _JOINT
        if run and (characters > _MOST_CHARACTERS or cost > _MOST_COST):
            yield run
            run, characters, cost = [], len(beside + term), pod_cel.cost(beside + term)
        run.append(term)
    yield run


def _paired(by_keeps: dict[str, list[str]]) -> Iterator[str]:
    """Rules with the same scopes state them once."""
    by_scopes: dict[tuple[str, ...], list[str]] = {}
    for keeps, scopes in by_keeps.items():
        by_scopes.setdefault(tuple(scopes), []).append(keeps)
    for shared, each in by_scopes.items():
        for run in _runs(each, "".join(shared)):
            yield from _with_keeps(shared, cel.all_of(*run))


def _with_keeps(scopes: Sequence[str], keeps: str) -> Iterator[str]:
    for run in _runs(scopes, keeps):
        scope = cel.any_of(*run)
        # What is too costly to prove stays in doubt.
        options = (cel.all_of(scope, cel.negated(keeps)), scope, cel.TRUE)
        yield next(filter(_is_affordable, options))


def _packed(doubts: Sequence[str]) -> Iterator[str]:
    for run in _runs(doubts):
        doubt = cel.any_of(*run)
        if doubt != cel.FALSE:
            is_looping = pod_cel.cost(doubt) > len(doubt)
            yield cel.any_of(cel.negated(pod_cel.bounded(doubt)), doubt) if is_looping else doubt


def _joined_by_name(entries: Sequence[Entry]) -> list[Entry]:
    """A thousand tenants with the same cap need one entry."""
    joined: dict[tuple[Entry, bool], list[str]] = {}
    for entry in entries:
        named = next(
            (each for each in entry.namespaces if (each.key, each.operator) == (NAMESPACE_NAME_LABEL, "In")), None
        )
        rest = replace(entry, namespaces=tuple(each for each in entry.namespaces if each is not named))
        joined.setdefault((rest, named is not None), []).extend(named.values if named else ())
    return [
        replace(rest, namespaces=(*rest.namespaces, Expression(NAMESPACE_NAME_LABEL, "In", tuple(sorted(set(values))))))
        if is_named
        else rest
        for (rest, is_named), values in joined.items()
    ]
