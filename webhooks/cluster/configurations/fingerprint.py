"""Telling whether a webhook configuration is still as one of us wrote it, whichever policy that was for."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from webhooks.kube.objects import Struct
from webhooks.registration import Webhook

ANNOTATION = "kube-admit.io/written"
_DEFAULTS: dict[str, object] = {"matchPolicy": "Equivalent", "objectSelector": {}, "reinvocationPolicy": "Never"}


class Written(Struct, frozen=True):
    digest: str = ""
    # The namespace labels that we select on. A managed cluster adds requirements on others, which are its own.
    keys: tuple[str, ...] = ()
    # When the writer took up its policy. Of two replicas that disagree, the later one has its way.
    since: float = 0


def requirements(hook: Webhook) -> list[dict[str, Any]]:
    return list(hook.get("namespaceSelector", {}).get("matchExpressions", ()))


def _ours(hook: Webhook, keys: Collection[str]) -> Webhook:
    """With the API server's defaults, and without the trust, which rotates by itself."""
    selector = hook.get("namespaceSelector", {}) | {
        "matchExpressions": [each for each in requirements(hook) if each["key"] in keys]
    }
    return {
        **_DEFAULTS,
        **hook,
        "namespaceSelector": selector,
        "rules": [{"scope": "*", **rule} for rule in hook.get("rules", ())],
        "clientConfig": {key: value for key, value in hook["clientConfig"].items() if key != "caBundle"},
    }


def _digest(hooks: Sequence[Webhook], keys: Collection[str]) -> str:
    return hashlib.sha256(msgspec.json.encode([_ours(hook, keys) for hook in hooks], order="sorted")).hexdigest()[:32]


def of(hooks: Sequence[Webhook], since: float) -> Written:
    keys = tuple(sorted({each["key"] for hook in hooks for each in requirements(hook)}))
    return Written(_digest(hooks, keys), keys, since)


def recorded(annotations: dict[str, str] | None) -> Written:
    try:
        return msgspec.json.decode((annotations or {}).get(ANNOTATION, ""), type=Written)
    except msgspec.DecodeError:
        return Written()


def is_intact(hooks: Sequence[Webhook], written: Written) -> bool:
    return _digest(hooks, written.keys) == written.digest
