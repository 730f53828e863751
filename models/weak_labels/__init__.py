"""Weak supervision: cluster labels inferred from the names in the metadata of sources."""
