"""Tensor CCA's fitted model, and the last pass, which measures its scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Self

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Chain, Projection
from mvdist.features.search_space import SearchSpace
from mvdist.linalg.moments import Moments
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.structure import column_correlations
from mvdist.model.agreement import joint_sides
from mvdist.model.embedding import Embedding
from mvdist.reductions.combined import After, Together
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.mapped import mapped
from mvdist.reductions.moments import JointMoments


@dataclass(frozen=True, kw_only=True, eq=False)
class TensorEmbedding(Embedding):
    """An `Embedding` whose `correlations` are joint ones if it has three or more views.

    Attributes
    ----------
    joint_correlations : array (pairs, components), optional
        Between each pair's product of scores and the other views', in the order of `combinations`.
    """

    joint_correlations: Array | None = None

    @property
    def is_joint(self) -> bool:
        return self.joint_correlations is not None

    def compared_correlations(self) -> dict[tuple[str, str], Array]:
        if self.joint_correlations is None:
            return super().compared_correlations()
        return dict(zip(combinations(self.maps, 2), self.joint_correlations, strict=True))

    def weighted_space(self) -> SearchSpace:
        """Rows are matched between two views, so only the plain correlations can help."""
        pairs = self.pair_correlations()
        plain = np.mean([pairs[pair] for pair in combinations(self.maps, 2)], axis=0)
        return Embedding.weighted_space(replace(self, correlations=plain))

    def flipped(self, signs: Array) -> Self:
        turned = super().flipped(signs)
        if self.joint_correlations is None:
            return turned
        # The product of an odd number of scores changes sign with them.
        odd = signs ** len(self.maps)
        joint, correlations = self.joint_correlations * odd, self.correlations * odd
        return replace(turned, joint_correlations=joint, correlations=correlations)


def joint_moments(means: Mapping[str, Array], scored: Callable[[Block], Block]) -> After:
    """Return the reduction to each pair's `Moments` of its `joint_sides`.

    `scored` gives a block's scores, which have these `means` (components,) in each view.
    """
    count = len(next(iter(means.values())))
    sides = JointMoments({"pair": count, "others": count})
    by_pair = {pair: After(sides, partial(_sides, means, pair)) for pair in combinations(means, 2)}
    return After(Together(by_pair), scored)


def joint_correlations(by_pair: Mapping[tuple[str, str], Moments]) -> Array:
    """Return (pairs, components) from the summary of `joint_moments`."""
    halves = (moments.covariance([len(moments.mean) // 2] * 2) for moments in by_pair.values())
    return np.array([covariance.correlations() for covariance in halves])


def _sides(means: Mapping[str, Array], pair: tuple[str, str], scores: Block) -> Block:
    rows = scores.complete()
    sides = joint_sides({view: rows.values[view] - means[view] for view in means}, pair)
    values = dict(zip(("pair", "others"), sides, strict=True))
    return Block(rows.ids, values, dict.fromkeys(values, rows.is_complete()))


def with_conventional_signs(
    maps: Mapping[str, Projection], sample: Block, deviations: Array
) -> dict[str, Projection]:
    """Turn the views' scores so that they agree where they can, and their product keeps its sign.

    `deviations` are those of the first view's columns, whose largest weight is made positive too
    unless an odd number of views leaves no such freedom.
    """
    scores = np.array([project(sample.values[view]) for view, project in maps.items()])
    signs = np.where(np.sum(scores * scores[0], axis=1) < 0, -1.0, 1.0)
    signs *= leading_signs(next(iter(maps.values())).weights * deviations[:, None])
    turned = slice(None) if len(maps) % 2 else slice(-1, None)
    signs[turned] *= signs.prod(axis=0)
    return {
        view: Projection(project.mean, project.weights * of_view)
        for (view, project), of_view in zip(maps.items(), signs, strict=True)
    }


def measured_embedding(
    passes: PassRunner, maps: Mapping[str, Projection], objective: Array
) -> TensorEmbedding:
    """Return the embedding of these maps, with its correlations and loadings, in one pass."""
    views, count, last = list(maps), len(objective), len(maps)
    widths = {str(index): width for index, width in enumerate(passes.widths.values())}
    pairs = tuple((index, last) for index in range(last + 1))
    with_scores = CrossMoments(widths | {"scores": last * count}, pairs)
    reductions = {"columns": After(with_scores, partial(_beside_scores, maps))}
    if last > 2:
        means = dict.fromkeys(views, np.zeros(count))
        reductions["joint"] = joint_moments(means, partial(mapped, maps=maps))
    found = passes.run(Together(reductions), "Correlations")

    moments = found["columns"]
    # For each view, and last for all the scores: (columns, views, components).
    covariances = [moments.blocks[p].reshape(-1, last, count) / (moments.n_rows - 1) for p in pairs]
    score_deviations = moments.deviations(last).reshape(last, count)
    structure: dict[str, dict[str, Array]] = {view: {} for view in views}
    for (i, view), (j, scored) in product(enumerate(views), repeat=2):
        structure[view][scored] = column_correlations(
            covariances[i][:, j], moments.deviations(i), score_deviations[j]
        )
    embedding = TensorEmbedding(
        maps={view: Chain((project,)) for view, project in maps.items()},
        objective=objective,
        correlations=np.zeros(count),
        joint_correlations=joint_correlations(found["joint"]) if last > 2 else None,
        structure=structure,
        score_covariance=covariances[last].reshape(last * count, -1),
        n_rows=moments.n_rows,
    )
    compared = embedding.compared_correlations()
    by_pair = [compared[pair] for pair in combinations(views, 2)]
    return replace(embedding, correlations=np.mean(by_pair, axis=0))


def _beside_scores(maps: Mapping[str, Projection], block: Block) -> Block:
    """Return the complete rows, with the views by their positions, and all their "scores"."""
    rows = block.complete()
    values = {str(index): rows.values[view] for index, view in enumerate(maps)}
    values["scores"] = np.hstack(list(mapped(rows, maps).values.values()))
    return Block(rows.ids, values, dict.fromkeys(values, rows.is_complete()))
