"""Data with awkward names, and a classifier that is small enough to check by hand."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mvdist.extend import Classifier, DecisionRule, count_classes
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


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassMeans(DecisionRule):
    means: np.ndarray

    def rule(self):
        return partial(_nearness, self.means)

    def findings(self):
        return {"<rule>": "nearest mean", "weights": dict.fromkeys(self.views, 0.5)}


class NearestMean(Classifier):
    fitted_type = ClassMeans

    def _settings(self, passes):
        return None

    def _fit(self, passes, settings):
        classes, _ = count_classes(passes, "NearestMean")
        blocks = passes.map_blocks(lambda block: block, "Reading")
        rows = np.vstack([np.hstack(list(block.values.values())) for block in blocks])
        labels = np.concatenate([block.labels for block in blocks])
        means = np.array([rows[labels == label].mean(axis=0) for label in classes])
        return ClassMeans(classes=classes, means=means, n_rows=len(rows))


def _nearness(means, block):
    return -np.linalg.norm(np.hstack(list(block.values.values()))[:, None] - means, axis=2)
