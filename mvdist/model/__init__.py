"""What every estimator shares, and the fitted models that they return."""
