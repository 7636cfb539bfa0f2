"""Describe a corpus or a model for the commands, as a dict for JSON and as lines of text."""

from dataclasses import asdict
from textwrap import wrap
from typing import TYPE_CHECKING, Any, cast

from mvdist.cli.output import cell, table
from mvdist.errors import listing

if TYPE_CHECKING:
    from mvdist.data.base import ViewSpec
    from mvdist.data.store.stored import StoredCorpus
    from mvdist.model.estimator import Estimator
    from mvdist.model.shared_space import SharedSpace

_CLUSTER_FACTS = ("graph", "cluster_shares", "outliers")
_ADAPTER_FACTS = ("cv_recall", "n_held_out", "n_gallery", "agreement")
# A fit to embeddings keeps hundreds of components, which would push all else off the screen.
_MOST_COMPONENTS_LISTED = 30


def corpus_facts(corpus: "StoredCorpus") -> dict[str, Any]:
    """Return what `mvdist info --json` prints for a corpus."""
    complete = corpus.count_rows(*corpus.views)
    return {
        "kind": "corpus",
        "path": corpus.path,
        "version": corpus.version,
        "n_rows": corpus.n_rows,
        "n_complete_rows": complete,
        "n_incomplete_rows": corpus.n_rows - complete,
        "n_segments": len(corpus.manifest.segments),
        "ids": "text" if corpus.text_ids else "integer",
        "has_labels": corpus.has_labels,
        "has_groups": corpus.has_groups,
        "views": {
            view: {
                "rows": corpus.count_rows(view),
                **_size(spec),
                "dtype": spec.dtype,
                "sparse": spec.sparse,
                **({"missing_cells": True} if spec.missing_cells else {}),
            }
            for view, spec in corpus.views.items()
        },
    }


def corpus_lines(facts: dict[str, Any]) -> list[str]:
    """Return the result of `corpus_facts` as lines of text."""
    extras = [name for name in ("labels", "groups") if facts[f"has_{name}"]]
    contents = ", ".join([f"{facts['ids']} ids", *extras])
    return [
        f"Corpus {facts['path']}, version {facts['version']}",
        f"{facts['n_rows']:,} rows: {facts['n_complete_rows']:,} complete, "
        f"{facts['n_incomplete_rows']:,} lack a view; {contents}",
        "",
        *_view_table(facts["views"]),
    ]


def model_facts(model: "Estimator[Any]", path: str, version: int | None = None) -> dict[str, Any]:
    """Return what `mvdist info --json` prints for a fitted model."""
    from mvdist.model.classifier import Classifier
    from mvdist.model.display import PER_VIEW, fit_notes
    from mvdist.storage.documents import plain

    attributes = model.fitted_.state()
    chosen = {
        name: by_view
        for attribute, name in PER_VIEW.items()
        if isinstance(by_view := attributes.get(attribute), dict)
    }
    if steps := model.fitted_.preprocessing:
        chosen["preprocess"] = steps.names()
    facts = {
        "kind": "model",
        "path": path,
        "version": version,
        "method": type(model).__name__,
        "params": model.get_params(deep=False),
        "n_rows": model.n_rows_,
        "n_rows_left_out": model.n_rows_left_out_,
        "views": {
            view: _size(spec) | {name: by_view.get(view) for name, by_view in chosen.items()}
            for view, spec in model.views_.items()
        },
        **model.provenance_,
    }
    if isinstance(model, Classifier):
        learnt = {"classes": model.classes_, "findings": model.fitted_.findings()}
        return plain(facts | learnt | {"notes": fit_notes(model.fitted_)})
    return plain(facts | _space_facts(cast("SharedSpace", model)))


def _space_facts(model: "SharedSpace") -> dict[str, Any]:
    from mvdist.model.review.private import views_by_component
    from mvdist.model.review.summary import notes_on

    attributes, held_out = model.fitted_.state(), model.held_out_
    pairs = model.pair_correlations_.reset_index().to_dict("records")
    views_with = list(views_by_component(model.fitted_).values())
    is_partial = any(len(views) < len(model.maps_) for views in views_with)
    return {
        "component_views": views_with,
        "variance_explained": model.variance_explained().T.to_dict("list") if is_partial else None,
        "n_components": model.fitted_.n_components,
        "route": attributes.get("route_"),
        **{name: attributes[f"{name}_"] for name in _CLUSTER_FACTS if f"{name}_" in attributes},
        "n_pairs": attributes.get("n_pairs_"),
        "comparison": attributes.get("candidates_"),
        "maps_compared": attributes.get("maps_compared_"),
        **{name: attributes[f"{name}_"] for name in _ADAPTER_FACTS if f"{name}_" in attributes},
        "correlations": model.fitted_.correlations,
        "cv_correlations": attributes.get("cv_correlations_"),
        "held_out_correlations": held_out.correlations,
        "held_out_basis": held_out.basis,
        "pair_correlations": [
            pair | {"linked": (pair["first"], pair["second"]) in model.linked_pairs_}
            for pair in pairs
        ],
        "cautions": list(map(asdict, model.cautions_)),
        "notes": notes_on(model),
    }


def model_lines(facts: dict[str, Any]) -> list[str]:
    """Return the result of `model_facts` as lines of text."""
    source, route, classifies = facts["corpus"], facts.get("route"), "classes" in facts
    origin = f" of {source['path']}, version {source['version']}" if source else ""
    left_out, n_pairs = facts["n_rows_left_out"], facts.get("n_pairs")
    fate = "were left out" if classifies or facts.get("outliers") else "lack a view"
    version = f", version {facts['version']}" if facts["version"] else ""
    return [
        f"{facts['method']} fitted to {facts['n_rows']:,} rows{origin}"
        + (f", of which {n_pairs:,} are paired" if n_pairs else "")
        + (f" ({left_out:,} more {fate})" if left_out else "")
        + (f", by the route {route!r}" if route not in (None, "covariance") else ""),
        "",
        *_view_table(facts["views"]),
        "",
        *(_classifier_lines if classifies else _space_lines)(facts),
        *(line for note in facts["notes"] for line in _paragraph(note)),
        f"Model: {facts['path']}{version}",
    ]


def _classifier_lines(facts: dict[str, Any]) -> list[str]:
    lines = [f"Classes: {listing(facts['classes'], 20)}"] if facts["classes"] else []
    for heading, value in facts["findings"].items():
        title = heading[:1].upper() + heading[1:]
        if isinstance(value, dict) and value:
            lines += [f"{title}:", *table(list(value.items()))]
        else:
            lines.append(f"{title}: {cell(value)}")
    return [*lines, ""]


def _space_lines(facts: dict[str, Any]) -> list[str]:
    if facts["maps_compared"] is not None:
        return [*_map_lines(facts["maps_compared"]), *_paragraph(facts["held_out_basis"])]
    return [
        *_comparison_lines(facts["comparison"]),
        *_cluster_lines(facts),
        *_share_lines(facts),
        "Correlations:",
        *_correlation_table(facts),
        "",
        *_paragraph(facts["held_out_basis"]),
        *_unpaired_hint(facts),
    ]


def _cluster_lines(facts: dict[str, Any]) -> list[str]:
    if "cluster_shares" not in facts:
        return []
    origin = f", from the {facts['graph']} graph" if "graph" in facts else ""
    rows = [[cluster, f"{share:.1%}"] for cluster, share in enumerate(facts["cluster_shares"])]
    return [f"Clusters{origin}:", *table([["cluster", "rows"], *rows]), ""]


def _share_lines(facts: dict[str, Any]) -> list[str]:
    """Which views have which component, for a model in which that differs."""
    if not (shares := facts["variance_explained"]):
        return []
    rows = [
        [at + 1, *(f"{shares[view][at]:.1%}" if view in views else None for view in shares)]
        for at, views in enumerate(facts["component_views"])
    ]
    title = "Variance explained, in the views that have each component:"
    return [title, *table([["component", *shares], *rows]), ""]


def _correlation_table(facts: dict[str, Any]) -> list[str]:
    """A line for each component and for each of several pairs of views, the strongest first."""
    pairs = [pair for pair in facts["pair_correlations"] if pair["linked"]]
    has_several = len(facts["pair_correlations"]) > facts["n_components"]
    held_out = facts["held_out_correlations"]
    rows: list[list[Any]] = [["component", *["views"] * has_several, "training", "held-out"]]
    n_components = len(facts["correlations"])
    skipped = range(11, n_components) if n_components > _MOST_COMPONENTS_LISTED else ()
    for number, training in enumerate(facts["correlations"], 1):
        if number in skipped:
            continue
        of_component = [pair for pair in pairs if pair["component"] == number and has_several]
        views = set(facts["component_views"][number - 1])
        sharing = [pair for pair in of_component if {pair["first"], pair["second"]} <= views]
        for pair in sorted(sharing, key=lambda pair: -abs(pair["training"] or 0)):
            figures = _rounded(pair["training"]), _rounded(pair["held_out"])
            rows.append([number, f"{pair['first']} and {pair['second']}", *figures])
        if len(views) > 1 and sharing == of_component:
            figures = _rounded(training), _rounded(held_out[number - 1] if held_out else None)
            rows.append([number, *["mean"] * has_several, *figures])
    lines = table(rows)
    if skipped:
        lines.append(f"  Components {skipped[0]} to {skipped[-1]} are not listed; --json has all.")
    return lines


def _paragraph(text: str) -> list[str]:
    return [*wrap(text, 100, break_long_words=False, break_on_hyphens=False), ""]


def _comparison_lines(candidates: list[dict[str, Any]] | None) -> list[str]:
    if not candidates:
        return []
    scores = [
        name for name in ("correlation", "accuracy", "recall", "to_beat") if name in candidates[0]
    ]
    rows = [
        [
            _candidate_name(candidate),
            *(_rounded(candidate[name]) for name in scores),
            "chosen" * candidate["chosen"],
        ]
        for candidate in candidates
    ]
    lines = table([["method", *(name.replace("_", " ") for name in scores), ""], *rows])
    return ["Candidates, tuned on held-out pairs:", *map(str.rstrip, lines), ""]


def _map_lines(maps: list[dict[str, Any]]) -> list[str]:
    """An adapter's candidates. Its components are only the target's columns, so none is listed."""
    settings, scores = ("view", "method", "ridge", "whitening"), ("recall", "cosine")
    rows = [
        [*map(row.get, settings), *(_rounded(row[s]) for s in scores), "chosen" * row["chosen"]]
        for row in maps
    ]
    lines = map(str.rstrip, table([[*settings, *scores, ""], *rows]))
    return ["Maps, on held-out pairs:", *lines, ""] if maps else []


def _candidate_name(candidate: dict[str, Any]) -> str:
    method, rounds = candidate["method"], candidate["rounds"]
    if rounds:
        return f"{method}, {rounds} round{'s' * (rounds > 1)} of matching"
    return "RidgeCCA, pairs only" if method == "RidgeCCA" else method


def _unpaired_hint(facts: dict[str, Any]) -> list[str]:
    n_pairs = facts["n_pairs"] or facts["n_rows"]
    n_unpaired = facts["n_rows"] + facts["n_rows_left_out"] - n_pairs
    if facts["comparison"] or n_unpaired < n_pairs / 2:
        return []
    return [
        f"{n_unpaired:,} rows are unpaired. --method SemiPairedCCA tries each way to learn from "
        "them, and shows whether they help.",
        "",
    ]


def _rounded(value: float | None) -> str | None:
    return None if value is None else f"{value:.3f}"


def _view_table(views: dict[str, dict[str, Any]]) -> list[str]:
    headings = dict.fromkeys(name for facts in views.values() for name in facts)
    rows = ([view, *map(facts.get, headings)] for view, facts in views.items())
    return table([["view", *headings], *rows])


def _size(spec: "ViewSpec") -> dict[str, Any]:
    from mvdist.data.base import ImageSpec

    if not isinstance(spec, ImageSpec):
        return {"columns": spec.width}
    steps = spec.recipe and f"#{spec.recipe}"
    return {"columns": spec.width, "images": "{1}x{0}".format(*spec.shape), "steps": steps}
