"""CEL about the pod in an admission request.

An error or an overrun budget in a condition refuses the request even while we are up. So every field is read as
optional, and every loop is over a list that `IS_BOUNDED` has limited.
"""

from collections.abc import Sequence

from webhooks.kube import cel
from webhooks.kube.cel import quoted
from webhooks.kube.objects import Toleration
from webhooks.kube.quantity import ONE
from webhooks.kube.selectors import Expression

MOST_ITEMS = 128
_MOST_RESOURCES = 16

_CONTAINERS = "object.spec.containers"
_INIT_CONTAINERS = "object.spec.?initContainers.orValue([])"
_ALL_CONTAINERS = f"({_CONTAINERS} + {_INIT_CONTAINERS})"
TOLERATIONS = "object.spec.?tolerations.orValue([])"
ACCOUNT = "object.spec.?serviceAccountName.orValue('default')"
NAMESPACE = "request.?namespace.orValue('')"
IS_BOUNDED = f"size({_ALL_CONTAINERS}) <= {MOST_ITEMS} && size({TOLERATIONS}) <= {MOST_ITEMS}"
IS_KUBELETS_MIRROR = (
    "(object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
    " && request.userInfo.?username.orValue('').startsWith('system:node:')"
    " && 'system:nodes' in request.userInfo.?groups.orValue([]))"
)


def cost(expression: str) -> int:
    """More than the API server can count for it, on a pod that is bounded."""
    loops = sum(map(expression.count, (".all(c,", ".exists(c,", ".map(c,", ".all(t,", ".exists(t,")))
    inner_loops = expression.count(".exists(r,") * _MOST_RESOURCES
    return MOST_ITEMS * (60 * (loops + inner_loops) + 10 * expression.count("t.?")) + len(expression)


def text_field(name: str) -> str:
    return f"object.spec.?{name}.orValue('')"


def has_label(requirement: Expression) -> str:
    label = f"object.metadata.?labels[?{quoted(requirement.key)}]"
    found = f"{label}.hasValue()"
    if requirement.values:
        found = f"({found} && {label}.value() in {cel.listed(requirement.values)})"
    return found if requirement.operator in ("In", "Exists") else cel.negated(found)


def selects_node_label(key: str, value: str) -> str:
    return f"object.spec.?nodeSelector[?{quoted(key)}] == optional.of({quoted(value)})"


def _amount(resources: str, name: str) -> str:
    return f"quantity({resources}[?{quoted(name)}].orValue('0')).asApproximateFloat()"


def _at_most(amount: str, most: int, terms: str = "1.0") -> str:
    """A pod's amounts are whole thousandths. So half of one absorbs rounding, less what floats can lose in a sum."""
    cap = min(most, 10**300) / ONE
    return f"{amount} <= {cap + 0.0005!r} - {cap * 2.3e-16!r} * ({terms} + 2.0)"


def pod_requests_at_most(name: str, most: int) -> str:
    """Each init container is counted beside every sidecar, which can only make it larger."""
    request, overhead = _amount("c.?resources.?requests", name), _amount("object.spec.?overhead", name)
    is_sidecar = "c.?restartPolicy.orValue('') == 'Always'"
    sidecars = f"({_INIT_CONTAINERS}.map(c, {is_sidecar}, {request}) + [{overhead}]).sum()"
    running = f"{_CONTAINERS}.map(c, {request}).sum()"
    starting = f"({_INIT_CONTAINERS}.map(c, !({is_sidecar}), {request}) + [0.0]).max()"
    count = f"double(size({_ALL_CONTAINERS}))"
    # The API server has filled in a pod-level request wherever there is a pod-level limit.
    pod_level = _amount("object.spec.?resources.?requests", name)
    return cel.all_of(
        _at_most(f"[{running}, {starting}].max() + {sidecars}", most, count),
        _at_most(f"{pod_level} + {overhead}", most),
    )


def container_requests_at_most(name: str, most: int) -> str:
    return f"{_ALL_CONTAINERS}.all(c, {_at_most(_amount('c.?resources.?requests', name), most)})"


def container_limits_at_most(name: str, most: int) -> str:
    """A pod-level limit is the limit of each container that has none."""
    key = f"[?{quoted(name)}]"
    limit = f"c.?resources.?limits{key}.or(object.spec.?resources.?limits{key}).orValue('0')"
    return f"{_ALL_CONTAINERS}.all(c, {_at_most(f'quantity({limit}).asApproximateFloat()', most)})"


def all_containers_request(name: str) -> str:
    each = f"{_ALL_CONTAINERS}.all(c, {_amount('c.?resources.?requests', name)} > 0.0)"
    return cel.any_of(f"{_amount('object.spec.?resources.?requests', name)} > 0.0", each)


def is_requesting(globs: Sequence[str]) -> str:
    def among(resources: str) -> str:
        if not any("*" in glob for glob in globs):
            return cel.any_of(*(f"{_amount(resources, name)} > 0.0" for name in globs))
        held = f"{resources}.orValue({{}})"
        return f"{held}.exists(r, {cel.matches_any('r', globs)} && quantity({held}[r]).asApproximateFloat() > 0.0)"

    in_containers = f"{_ALL_CONTAINERS}.exists(c, {among('c.?resources.?requests')})"
    return cel.any_of(in_containers, among("object.spec.?resources.?requests"), among("object.spec.?overhead"))


def bounded(expression: str) -> str:
    """What must hold before `expression` is evaluated."""
    if ".exists(r," not in expression:
        return IS_BOUNDED
    return f"{IS_BOUNDED} && {_ALL_CONTAINERS}.all(c, size(c.?resources.?requests.orValue({{}})) <= {_MOST_RESOURCES})"


def _field(name: str) -> str:
    return f"t.?{name}.orValue('')"


_IS_EXISTS = f"{_field('operator')} == 'Exists'"


def _has_same_values(other: Toleration) -> str:
    operators = ["", "Equal"] if other.comparison == "=" else [other.operator]
    return cel.all_of(f"{_field('operator')} in {cel.listed(operators)}", f"{_field('value')} == {quoted(other.value)}")


def tolerates_key_only_as(key: str, granted: Sequence[Toleration]) -> str:
    """Whether each toleration that lets the pod past `key` is covered by a granted one."""
    covered = []
    for wide in (each for each in granted if each.key in (key, "")):
        terms = [f"{_field('effect')} == {quoted(wide.effect)}"] if wide.effect else []
        if wide.operator != "Exists":
            terms.append(_has_same_values(wide))
        if wide.effect == "NoExecute" and wide.toleration_seconds is not None:
            terms += ["has(t.tolerationSeconds)", f"t.?tolerationSeconds.orValue(0) <= {wide.toleration_seconds}"]
        covered.append(cel.all_of(*terms))
    elsewhere = cel.negated(f"{_field('key')} in {cel.listed([key, ''])}")
    each = cel.any_of(elsewhere, *covered)
    return each if each == cel.TRUE else f"{TOLERATIONS}.all(t, {each})"


def has_toleration(narrow: Toleration) -> str:
    """Whether the pod has one that covers `narrow`."""
    same_value = cel.FALSE if narrow.operator == "Exists" else _has_same_values(narrow)
    seconds = narrow.toleration_seconds
    long_enough = cel.FALSE if seconds is None else f"t.?tolerationSeconds.orValue(0) >= {seconds}"
    covers = cel.all_of(
        f"{_field('key')} in {cel.listed([narrow.key, ''])}",
        f"{_field('effect')} in {cel.listed([narrow.effect, ''])}",
        cel.any_of(_IS_EXISTS, same_value),
        cel.any_of("!has(t.tolerationSeconds)", long_enough),
    )
    return f"{TOLERATIONS}.exists(t, {covers})"
