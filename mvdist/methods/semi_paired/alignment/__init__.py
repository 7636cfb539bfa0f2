"""Linear maps from one embedding space to another, from any number of pairs.

1. `link_sample`: sampled pairs and unpaired rows of two views.
2. `maps`: the orthogonal, whitened and ridge maps that a cross-covariance gives.
3. `soft_matching`: one round of self-learning, which matches unpaired rows and rotates again.
4. `coarse_search`, `self_learning`: the rounds on cluster centres, and then on the rows.
5. `held_out`, `agreement`: the evidence for a map, from pairs or from independent starts.
6. `adapter_pass`, `adapter_choice`: the pass of `EmbeddingAdapter`, and its choice of a map.
7. `shared_components`: the same self-learning as a candidate of `SemiPairedCCA`.
"""
