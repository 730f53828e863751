"""Keeps the embedding space, the learner, predictions, questions and hints consistent with the library."""
