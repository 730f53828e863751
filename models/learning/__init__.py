"""The learner interface, and the data structures and inference that all learners share."""
