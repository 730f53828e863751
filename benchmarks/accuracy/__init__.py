"""Accuracy of tracks, cuts and labels against ground truth."""
