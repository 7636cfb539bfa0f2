"""Default `RidgeCCA` on both sides of each border between its routes: time, memory and answer.

    python benchmarks/route_borders.py [BORDER ...]

Each shape is fitted once, in a process of its own, after a small fit that does the imports. Times
are processor seconds on one thread. The test correlation is the mean of two components on new rows.
"""
