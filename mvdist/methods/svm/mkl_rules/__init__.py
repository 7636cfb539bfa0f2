"""The rules of `MKL` that fit a model of their own, from which the kernels' weights follow.

They compare kernels at a variance of 1. At equal diagonals, narrow kernels would prevail, since
they vary most and fit any labels.
"""
