"""Datasets, generated media and measurement functions that the benchmarks share."""
