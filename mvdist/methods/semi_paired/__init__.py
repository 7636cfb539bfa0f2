"""Methods that learn from a few paired rows and many rows with one view.

Every method is a choice of `Terms` in one generalised eigenproblem. A fit goes through:

1. `features`: the views become the features to fit: columns, kernel values or coordinates.
2. `moments`, `graph_terms`, `anchors`: passes reduce the features to small matrices.
3. `problem`, `eigenproblem`: a candidate is solved from those, with or without some folds.
4. `search`, `comparison`: held-out pairs choose the scales, the shrinkage and the method.
5. `embedding`: the weights are mapped back to the views' columns.

Two views with enough rows in common form a link, and those rows are its pairs.
"""
