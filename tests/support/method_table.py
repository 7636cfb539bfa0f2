"""The table in docs/guide/methods.md of what each method supports, made from the methods' tags."""

import mvdist
from mvdist.methods import CLASSIFIERS, SHARED_SPACES

_SHARED_SPACE_COLUMNS = {
    "Three or more views": lambda tags: not tags.two_views_only,
    "Confounds": lambda tags: tags.confounds,
    "Rows that lack a view": lambda tags: tags.partial_rows,
    "Wide views": lambda tags: tags.wide_views,
    "Predicts a view": lambda tags: tags.predicts_views,
    "`partial_fit`": lambda tags: tags.partial_fit,
    "Needs labels": lambda tags: tags.needs_labels,
}
_CLASSIFIER_COLUMNS = {
    "Confounds": lambda tags: tags.confounds,
    "Rows that lack a view": lambda tags: tags.partial_rows,
    "Probabilities": lambda tags: tags.probabilities,
    "Images": lambda tags: tags.images,
    "Needs labels": lambda tags: tags.needs_labels,
}


def _table(heading, methods, columns):
    rows = [[heading, *columns], ["---"] * (1 + len(columns))]
    for name in methods:
        tags = getattr(mvdist, name).tags
        rows.append([f"`{name}`", *("yes" if has(tags) else "-" for has in columns.values())])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def table_of_capabilities():
    shared_spaces = _table("Shared space", SHARED_SPACES, _SHARED_SPACE_COLUMNS)
    return shared_spaces + "\n" + _table("Classifier", CLASSIFIERS, _CLASSIFIER_COLUMNS)


if __name__ == "__main__":
    print(table_of_capabilities(), end="")
