"""Numerical code of castlist: arrays in, arrays out, no I/O."""
