"""Reproductions of the experiments of Kapoor et al. and Rim et al."""
