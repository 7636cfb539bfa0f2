"""Methods that also learn from the rows that have only one view."""
