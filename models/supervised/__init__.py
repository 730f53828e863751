"""Base of the two published methods: closed-set classifiers, extended with an "unknown person" class."""
