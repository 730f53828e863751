"""Shot boundary detection and face tracking on decoded frames. No I/O."""
