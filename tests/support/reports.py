"""Data with awkward names, and a classifier that is small enough to check by hand."""

from functools import partial

import numpy as np

from mvdist.model.classifier import Classifier
from tests.support.views import framed, linked_views

SCRIPT = "<script>document.title='run'</script>"
NAMES = [SCRIPT, r"$\frac$ of $x", "_hidden", '"><img src=x>', "{{ 7 * 7 }}", "基因\n" + "x" * 90]
VIEWS = ["_<i>$a^$</i>", "b & c"]
CLASSES = ["_first", "$^$", "<u>third"]


def awkward_views(n_rows=240):
    x, y = linked_views(n_rows)
    labels = np.array(CLASSES, object)[np.digitize(x[:, 0], np.quantile(x[:, 0], [0.3, 0.6]))]
    return {VIEWS[0]: framed(x).set_axis(NAMES, axis=1), VIEWS[1]: framed(y)}, labels


def rows_of(views, rows):
    return {view: values[rows] for view, values in views.items()}


class NearestMean(Classifier):
    def _settings(self, corpus):
        return None

    def _fit(self, corpus, settings):
        self._count_classes(corpus)
        blocks = [block for part in corpus.split(list(corpus.views), 9) for block in part.read({})]
        rows = np.vstack([np.hstack(list(block.values.values())) for block in blocks])
        labels = np.concatenate([block.labels for block in blocks])
        self.means_ = np.array([rows[labels == label].mean(axis=0) for label in self.classes_])
        self.n_rows_, self.n_rows_left_out_ = len(rows), 0

    def _rule(self):
        return partial(_nearness, self.means_)

    def _findings(self):
        return {"<rule>": "nearest mean", "weights": dict.fromkeys(self.views_, 0.5)}


def _nearness(means, block):
    return -np.linalg.norm(np.hstack(list(block.values.values()))[:, None] - means, axis=2)
