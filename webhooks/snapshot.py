"""The released home of the functions that read and write a snapshot. They are defined in `webhooks.facts`."""

from webhooks.facts.snapshot import read_snapshot, to_list

__all__ = ["read_snapshot", "to_list"]
