"""Certificates for a webhook server: issuing them, rotating them in stages, and serving them."""
