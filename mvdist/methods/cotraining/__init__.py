"""Co-training and its relatives: views that label rows for each other, and their filter."""
