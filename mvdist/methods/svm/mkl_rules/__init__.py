"""The rules of `MKL` that fit a model of their own, from which the kernels' weights follow.

The rules that read labels first bring each kernel to a variance of 1. At equal diagonals they would
favour narrow kernels, which vary most and fit any labels.
"""
