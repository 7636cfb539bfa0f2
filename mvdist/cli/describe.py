"""Describe a corpus or a model for the commands, as a dict for JSON and as lines of text."""

from typing import TYPE_CHECKING, Any

from mvdist.cli.output import cell, table
from mvdist.errors import listing

if TYPE_CHECKING:
    from mvdist.data.base import ViewSpec
    from mvdist.data.store.stored import StoredCorpus
    from mvdist.model.estimator import Estimator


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
    from mvdist.model.display import PER_VIEW
    from mvdist.storage.documents import plain

    attributes = model.fitted_.state()
    chosen = {
        name: by_view
        for attribute, name in PER_VIEW.items()
        if isinstance(by_view := attributes.get(attribute), dict)
    }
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
        return plain(facts | {"classes": model.classes_, "findings": model.fitted_.findings()})
    space = {
        "n_components": model.fitted_.n_components,
        "route": attributes.get("route_"),
        "n_pairs": attributes.get("n_pairs_"),
        "comparison": attributes.get("candidates_"),
        "correlations": model.fitted_.correlations,
        "cv_correlations": attributes.get("cv_correlations_"),
    }
    return plain(facts | space)


def model_lines(facts: dict[str, Any]) -> list[str]:
    """Return the result of `model_facts` as lines of text."""
    source, route, classifies = facts["corpus"], facts.get("route"), "classes" in facts
    origin = f" of {source['path']}, version {source['version']}" if source else ""
    left_out, n_pairs = facts["n_rows_left_out"], facts.get("n_pairs")
    fate = "were left out" if classifies else "lack a view"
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
    columns = {"training": facts["correlations"], "held-out": facts["cv_correlations"]}
    columns = {name: values for name, values in columns.items() if values}
    rows = [
        [number, *map(_rounded, values)]
        for number, values in enumerate(zip(*columns.values(), strict=True), 1)
    ]
    return [
        *_comparison_lines(facts["comparison"]),
        "Correlations:",
        *table([["component", *columns], *rows]),
        "",
        *_unpaired_hint(facts),
    ]


def _comparison_lines(candidates: list[dict[str, Any]] | None) -> list[str]:
    if not candidates:
        return []
    scores = [name for name in ("correlation", "accuracy", "to_beat") if name in candidates[0]]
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
