"""Exports a video or photo with faces covered. `streamer.redaction` is unrelated: it removes secrets from URLs."""
