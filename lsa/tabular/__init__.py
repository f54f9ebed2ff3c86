"""Table preprocessing and model fitting: schema, role inference, encoding and results."""
