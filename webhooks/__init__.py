"""Kubernetes admission webhooks that guard how pods reach nodes."""

__version__ = "0.1.0"
