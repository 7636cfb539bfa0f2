"""Items of a few topics, as several encoders might embed them."""

import numpy as np
from scipy.stats import ortho_group


def items(n_rows, seed=0, topics_seed=0):
    """Rows (n_rows, 40) around 30 centres of unequal popularity."""
    topics, rng = np.random.default_rng(topics_seed + 1000), np.random.default_rng(seed)
    centres, shares = topics.normal(size=(30, 40)), topics.dirichlet(np.full(30, 5))
    rows = centres[rng.choice(30, n_rows, p=shares)] + 0.5 * rng.normal(size=(n_rows, 40))
    return rows * np.geomspace(1, 0.2, 40)


def encoded(rows, width=40, seed=0, noise=0.03):
    """The rows after a rotation into `width` columns, a change of units, a shift and noise."""
    rng = np.random.default_rng(seed + 2000)
    rotated = rows @ ortho_group.rvs(width, random_state=rng)[: rows.shape[1]]
    return rng.uniform(1, 3) * (rotated + noise * rng.normal(size=rotated.shape)) + 0.2


def upgrade(n_pairs, n_unpaired=600):
    """Training views with so many pairs, and 300 further pairs to test on."""
    rows = items(300 + n_pairs + 2 * n_unpaired)
    new, old = encoded(rows, 48, 1), encoded(rows)
    training = {"new": new[300:].copy(), "old": old[300:].copy()}
    training["new"][n_pairs : n_pairs + n_unpaired] = np.nan
    training["old"][n_pairs + n_unpaired :] = np.nan
    return training, {"new": new[:300], "old": old[:300]}


def recall(model, pairs, source="new"):
    """How often a row's nearest vector of the old view is its partner's."""
    vectors = model.embed(pairs)
    found = (vectors[source] @ vectors["old"].T).argmax(axis=1)
    return np.mean(found == np.arange(len(found)))
