"""What `runtimeClass` and `priority` have in common: which rule decides, and which classes it takes."""

from collections.abc import Sequence

import msgspec

from webhooks.admission import PodAdmission
from webhooks.decision import Reason
from webhooks.kube.fields import FieldPath
from webhooks.kube.kinds import Kind
from webhooks.policy.pods import ClassRule, Priority, RuntimeClasses
from webhooks.policy.scopes import Scope
from webhooks.text import listing


class ClassField(msgspec.Struct, frozen=True):
    kind: Kind
    name: str
    attribute: str

    @property
    def path(self) -> FieldPath:
        return ("spec", self.name)


class Choice(msgspec.Struct, frozen=True, gc=False):
    # The first matching enforcing rule, else the section.
    scope: Scope
    default: str | None = None
    # Matching rules in warn mode above it, then the enforcing rule itself.
    rules: Sequence[ClassRule] = ()


def choose(admission: PodAdmission, section: RuntimeClasses | Priority) -> Choice:
    rules: list[ClassRule] = []
    for rule in section.rules:
        selected = admission.selected_by(rule.match)
        if selected is None:
            admission.warn_unknown_namespace(rule)
            if rule.enforced:
                break
        elif selected:
            rules.append(rule)
            if rule.enforced:
                return Choice(rule, rule.default, rules)
    return Choice(section, None, rules)


def rules_to_check(admission: PodAdmission, field: ClassField, choice: Choice, name: str) -> Sequence[ClassRule]:
    """Had a rule in warn mode been enforced, the pod would have its default and not the enforcing rule's."""
    if len(choice.rules) < 2 or name != choice.default:
        return choice.rules
    if any(getattr(written, field.attribute) for written in admission.draft.metadata.written):
        return choice.rules
    return [rule for rule in choice.rules if rule.enforced or not rule.default]


def warn_of_defaults(admission: PodAdmission, field: ClassField, choice: Choice) -> None:
    """For a pod whose author chose no class."""
    for rule in choice.rules:
        if rule.default and not rule.enforced:
            admission.warn(rule, Reason.WOULD_PATCH, f"would set {field.name} to {rule.default}", field.path)


def report_missing(admission: PodAdmission, scope: Scope, field: ClassField, name: str, *, chosen: bool) -> bool:
    """Returns whether the class may yet turn out to exist, so that naming it does no harm."""
    what = f"{field.kind.name} {name}"
    if not admission.facts.complete:
        admission.warn_unknown(scope, what, field.path)
    elif admission.is_template:
        detail = f"{what} does not exist yet; pods will be refused until it is created"
        admission.warn(scope, Reason.CLASS_MISSING, detail, field.path)
    else:
        remedy = f"Create it or change {field.name}" if chosen else "It is this rule's default, so create it"
        admission.violate(scope, Reason.CLASS_MISSING, f"{what} does not exist. {remedy}", field.path, (name,))
        return False
    return True


def check_allowed(admission: PodAdmission, rule: ClassRule, field: ClassField, name: str) -> None:
    if rule.allowed is None or name in rule.allowed:
        return
    options = [option for option in rule.allowed if option]
    remedies = [f"Set it to {'one of ' * (len(options) > 1)}{listing(options)}"] if options else []
    if "" in rule.allowed or rule.default:
        remedies.append("leave it out" if options else "Leave it out")
    problem = f"{field.name} {name} is not allowed" if name else f"{field.name} is required"
    detail = f"{problem} in namespace {admission.request.namespace}. {', or '.join(remedies)}"
    admission.violate(rule, Reason.CLASS_NOT_ALLOWED, detail, field.path, (name,))
