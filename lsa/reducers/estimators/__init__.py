"""scikit-learn estimators: input conversion and parameter storage over the fit functions."""
