"""Singular value decomposition of dense, sparse and sharded matrices. No scikit-learn."""

SOLVERS = ("lanczos", "randomized")
