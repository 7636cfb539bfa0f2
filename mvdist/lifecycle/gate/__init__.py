"""The checks of a retraining run: of new rows before the fit, and of the candidate after it."""
