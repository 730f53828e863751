"""Kapoor, Hua, Akbarzadeh and Baker (2009): a Gaussian process over labels, under constraints."""
