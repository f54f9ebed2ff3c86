"""Decompositions and feature selectors.

Each algorithm is one module with a `fit_*` function that returns a frozen model, and imports no
scikit-learn. `estimators` wraps them as scikit-learn transformers.
"""
