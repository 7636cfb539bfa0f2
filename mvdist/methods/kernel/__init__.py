"""Non-linear canonical correlation analysis."""
