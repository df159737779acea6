"""The released home of the functions that read a policy. They are defined in `webhooks.sections`."""

from webhooks.sections import load_policy, parse_policy, policy_schema

__all__ = ["load_policy", "parse_policy", "policy_schema"]
