"""Build, validate, fit and score an estimator."""
