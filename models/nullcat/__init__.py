"""Rim, Hassan and Pal (2011): kernel logistic regression on weak labels, with a null category."""
