"""The released home of the engine's input. It is defined in `webhooks.review.request`."""

from webhooks.review.request import SUBJECT_KINDS, SUBJECT_TYPES, Phase, Request

__all__ = ["SUBJECT_KINDS", "SUBJECT_TYPES", "Phase", "Request"]
