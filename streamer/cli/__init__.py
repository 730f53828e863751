"""The `castlist` command."""
