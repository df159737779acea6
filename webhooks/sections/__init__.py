"""The sections of a policy, each a unit that knows nothing of the others."""

from typing import Any

from webhooks.manifests import files
from webhooks.policy import Policy, loading
from webhooks.sections import fit, node_identity, placement, priority, requests, reserved_taints, runtime_class

# In the order that they run: a class brings overhead, which a clamp must count.
SECTIONS = (
    node_identity.NodeIdentity,
    runtime_class.RuntimeClasses,
    placement.Placement,
    priority.Priority,
    requests.Requests,
    reserved_taints.ReservedTaints,
    fit.Fit,
)

_POLICY = loading.policy_type(SECTIONS)


def load_policy(file: str) -> Policy:
    return parse_policy(file, files.read_bytes(file))


def parse_policy(file: str, data: bytes) -> Policy:
    return loading.parse(file, data, _POLICY)


def policy_schema() -> dict[str, Any]:
    return loading.schema(_POLICY)
