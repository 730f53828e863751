"""Receives timestamped video packets from cameras, network streams and pipes."""
