"""Versioned arrays and manifests, saved atomically and without pickle."""
