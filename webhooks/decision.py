"""The released home of the engine's answer. It is defined in `webhooks.review`."""

from webhooks.review.decision import Decision, Fix
from webhooks.review.finding import Finding, Outcome, Reason

__all__ = ["Decision", "Finding", "Fix", "Outcome", "Reason"]
