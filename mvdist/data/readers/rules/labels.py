"""Labels and groups as files spell them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.annotations import plain_labels
from mvdist.data.readers.text.numbers import TRUTH_VALUES, whole_number


def file_labels(labels: NDArray[np.object_]) -> NDArray[np.object_]:
    """Parse each label by itself, so that it means the same in every file. 007 stays text."""
    codes, distinct = pd.factorize(plain_labels(labels))
    return np.array([*map(_meaning, distinct), None], dtype=object)[codes]


def _meaning(label: Any) -> Any:
    if not isinstance(label, str):
        return label
    if label in TRUTH_VALUES:
        return TRUTH_VALUES[label] == "1"
    number = whole_number(label)
    return label if number is None else number
