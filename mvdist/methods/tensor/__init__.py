"""The two methods that are called tensor CCA: of many views, and of stacks of matrices."""
