"""The default learner: clusters tracks, labels the clusters, and leaves unknown people unlabeled."""
