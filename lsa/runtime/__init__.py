"""Process resources: thread pools, BLAS thread limits and memory budgets."""
