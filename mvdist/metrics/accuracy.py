"""A classifier's measures, from its counts of labels and predictions."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

UNDECIDED = "(undecided)"


def confusion_table(counts: Counter[tuple[Any, Any]], classes: list[Any]) -> pd.DataFrame:
    """Return the counts by label and prediction. Unknown labels and undecided rows come last."""
    labels = {label for label, _ in counts}
    rows = [name for name in classes if name in labels] + sorted(labels - set(classes), key=str)
    guesses = classes + [None] * any(guess is None for _, guess in counts)
    return pd.DataFrame(
        [[counts[label, guess] for guess in guesses] for label in rows],
        index=pd.Index(rows, object, name="label"),
        columns=pd.Index(
            [UNDECIDED if g is None else g for g in guesses], object, name="predicted"
        ),
    )


def accuracy_table(counts: Counter[tuple[Any, Any]]) -> pd.DataFrame:
    """Return the plain and balanced accuracy, beside the best that a constant answer does."""
    sizes: Counter[Any] = Counter()
    for (label, _), count in counts.items():
        sizes[label] += count
    right, totals = np.array([(counts[label, label], size) for label, size in sizes.items()]).T
    measures = {
        "accuracy": (right.sum() / totals.sum(), totals.max() / totals.sum()),
        "balanced accuracy": (np.mean(right / totals), 1 / len(totals)),
    }
    table = pd.DataFrame.from_dict(measures, orient="index", columns=["value", "chance"])
    return table.assign(rows=totals.sum()).rename_axis("measure")
