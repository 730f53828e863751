"""Scripts that fit the statistics shipped with the packs."""
