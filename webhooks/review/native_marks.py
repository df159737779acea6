"""The annotations in which native mutations say what they gave a pod, so that the webhook can take it back."""

import msgspec

from webhooks.facts import FactsView
from webhooks.kube import classes
from webhooks.kube.objects import Labels, Struct, Toleration
from webhooks.kube.patch import Draft

SCHEDULING, PRIORITY = "kube-admit.io/native-scheduling", "kube-admit.io/native-priority"
APPLIED = "kube-admit.io/applied"


class Given(Struct, frozen=True):
    runtime_class_name: str = ""
    priority_class_name: str = ""
    node_selector: Labels = {}
    tolerations: list[Toleration] = []


def take_back(draft: Draft, facts: FactsView) -> None:
    """Make the pod what it was without them. An annotation that the author wrote is only removed."""
    for key in (SCHEDULING, PRIORITY):
        if draft.disown(key) or (text := (draft.metadata.annotations or {}).get(key)) is None:
            continue
        try:
            listed = msgspec.json.decode(text, type=list[Given])
        except (msgspec.DecodeError, RecursionError):
            listed = []
        labels = {name: value for each in listed for name, value in each.node_selector.items()}
        draft.unschedule(labels, [toleration for each in listed for toleration in each.tolerations])
        if any(each.runtime_class_name == draft.spec.runtime_class_name != "" for each in listed):
            draft.set(runtime_class_name=None)
        if any(each.priority_class_name == draft.spec.priority_class_name != "" for each in listed):
            draft.set(priority_class_name=None)
            classes.set_priority(draft, facts.global_default or classes.NO_PRIORITY_CLASS)
        draft.unannotate(key)
        if not draft.disown(APPLIED):
            draft.unannotate(APPLIED)
