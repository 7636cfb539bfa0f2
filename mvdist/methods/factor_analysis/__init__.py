"""Group factor analysis: factors that all, some or one of the views have."""
