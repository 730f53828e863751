"""From raw face embeddings to calibrated log-likelihood ratios."""
