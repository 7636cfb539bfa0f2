"""The sentences in which a run describes itself."""

import pytest

from mvdist import Retrained

FIT = {"method": "RidgeCCA", "n_training_rows": 1448, "n_held_out_rows": 152, "n_rows_read": 358}


def details(**record):
    run = Retrained("promoted", "models", None, 2, False, 2, FIT | {"parent": 1} | record)
    return run.details()


@pytest.mark.parametrize(
    ("n_read", "sentence"),
    [
        (0, "The fit reused stored summaries, and read 0 rows."),
        (1, "The fit reused stored summaries, and read 1 row."),
        (1448, "The fit read 1,448 rows in all."),
        (4344, "The fit read 4,344 rows in all."),
    ],
)
def test_a_run_speaks_of_summaries_only_if_they_saved_it_rows(n_read, sentence):
    fitted = "RidgeCCA was fitted to 1,448 rows, and 152 more are held out."
    assert details(n_rows_read=n_read) == [f"{fitted} {sentence}"]


def test_a_margin_reads_as_an_allowance_and_each_figure_names_its_version():
    lines = details(
        comparison={"n_rows": 152, "candidate": 0.74, "current": 0.71, "margin": 0.02},
        retrieval={
            "n_rows": 302,
            "n_gallery": 1596,
            "candidate": 0.775,
            "current": 0.755,
            "margin": 0.044,
        },
        movement={"distance": 0.6},
        index={
            "version": 1,
            "n_gallery": 1596,
            "recall": 0.758,
            "earlier_recall": 0.755,
            "own_recall": 0.775,
        },
    )
    assert lines[1:] == [
        "On 152 held-out rows its mean correlation is 0.7400, against 0.7100 for version 1; "
        "a loss of up to 0.0200 is allowed.",
        "For 302 held-out queries among 1,596 rows, its recall@1 is 77.5%, against 75.5% for "
        "version 1; a loss of up to 4.4 points is allowed.",
        "Its scores have moved by 0.600 standard deviations since version 1.",
        "In an index that version 1 filled with 1,596 vectors, recall@1 is 75.8% with this "
        "version's queries and 75.5% with version 1's. Embedding again would give 77.5%.",
    ]
