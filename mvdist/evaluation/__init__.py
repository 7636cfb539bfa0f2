"""From a fitted model to an answer: matches, measures, tests, plots and the report."""
