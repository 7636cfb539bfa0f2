"""Learning from few labels across views, and finding the rows whose views disagree."""
