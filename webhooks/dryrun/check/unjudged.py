"""Why an object is not judged, and whether its author should hear of that."""

import difflib
import json
import re

from msgspec.structs import replace

from webhooks.kube.fields import FieldPath, dotted
from webhooks.manifests.manifest import Manifest
from webhooks.policy import Policy
from webhooks.review.finding import Finding, Outcome, Reason
from webhooks.review.places import Place, pod_shapes, stated_sizes
from webhooks.review.request import SUBJECT_TYPES
from webhooks.review.templates import not_judged

# Real kinds that are spelled nearly like one that we judge.
_LOOK_ALIKES = {"PodTemplate", "NodePool", "NodeList", "PodList", "Revision"}


def misspelling(manifest: Manifest, policy: Policy) -> str | None:
    """For a type that no cluster serves, the one that must have been meant."""
    api_version, name = manifest.type_meta
    group = manifest.group.strip()
    # A group with a dot belongs to a custom resource, which may share a name with any other.
    served = {each.name: each.api_version for each in SUBJECT_TYPES if "." not in group}
    served |= {kind: api_version.strip() for known, kind in policy.custom_kinds if known == group}
    by_letters = {kind.lower(): kind for kind in served}
    letters = re.sub(r"[^a-z]", "", name.lower())
    # Kinds of one operator resemble each other, so only a stray character or a capital counts there.
    nearest = difflib.get_close_matches(letters, by_letters, n=1, cutoff=1 if "." in group else 0.85)
    if not nearest or name in _LOOK_ALIKES:
        return None
    kind = by_letters[nearest[0]]
    written = name if name.isalnum() else repr(name)
    return f"clusters serve {served[kind]} {kind}, not {api_version} {written}"


def undeclared(manifest: Manifest) -> Finding | None:
    shapes = [shape for shape in pod_shapes(Place(manifest.value)) if shape[0].path]
    if not shapes:
        path = next(stated_sizes(manifest.value), None) if "." in manifest.group else None
        advice = "If it makes none, list the kind in workloadKinds with `ignore: true`"
        found = path and not_judged(f"{dotted(path)} looks like the size of a pod, and its kind is not known", path)
        return replace(found, detail=f"{found.detail}. {advice}") if found else None
    kind = manifest.type_meta[1]
    entry: dict[str, object] = {"group": manifest.group, "kind": kind, "resource": _plural(kind.lower())}
    for field, wanted in (("templates", False), ("podSpecs", True)):
        if patterns := dict.fromkeys(_pattern(place.path) for place, is_bare in shapes if is_bare == wanted):
            entry[field] = list(patterns)
    detail = (
        f"{kind} holds something shaped like a pod, and is not judged. Add this to the policy's workloadKinds, "
        f"or list the kind there with `ignore: true`: {json.dumps(entry)}"
    )
    return Finding("workloadKinds", Reason.UNDECLARED_KIND, Outcome.WARN, detail, shapes[0][0].path)


def _plural(word: str) -> str:
    if word.endswith(("s", "x", "ch", "sh")):
        return f"{word}es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", word) + "s"


def _pattern(path: FieldPath) -> str:
    steps = ("[*]" if isinstance(step, int) else f".{step}" if re.fullmatch(r"[\w-]+", step) else ".*" for step in path)
    return "".join(steps).removeprefix(".")
