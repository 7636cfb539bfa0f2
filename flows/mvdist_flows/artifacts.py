"""A run's decision and metrics, for Prefect's UI."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact

import mvdist


@contextmanager
def optional_artifact(what: str) -> Iterator[None]:
    """Log a failure in this block and go on: an artifact is only for display."""
    try:
        yield
    except Exception as error:
        get_run_logger().warning("The run's %s could not be shown in Prefect: %s", what, error)


def record_run(report: mvdist.Retrained, name: str) -> None:
    """Each job has keys of its own, under which Prefect keeps the history."""
    key = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-") or "job"
    with optional_artifact("decision"):
        description = _text(report.headline)
        create_markdown_artifact(decision(report), key=f"{key}-gate", description=description)
    if report.record:
        with optional_artifact("metrics"):
            description = f"Metrics of version {report.candidate}"
            create_table_artifact(_metrics(report), key=f"{key}-metrics", description=description)


def decision(report: mvdist.Retrained) -> str:
    paragraphs = [f"### {_text(report.headline)}", *map(_text, report.details())]
    for advice, commands in report.remedies():
        paragraphs += [_text(advice), _code("\n".join(commands))]
    return "\n\n".join(paragraphs)


def _metrics(report: mvdist.Retrained) -> list[dict[str, Any]]:
    record = report.record
    if "correlations" not in record:
        name, key = ("R²", "r2") if "held_out_r2" in record else ("accuracy", "accuracy")
        value = record[f"held_out_{key}"]
        return [{f"held-out {name}": "" if value is None else f"{value:.4f}"}]
    columns = {
        "training": record["correlations"],
        "held out": record["held_out_correlations"] or [None],
        f"with version {record['parent']}": record.get("movement", {}).get("agreement"),
    }
    columns = {heading: values for heading, values in columns.items() if values}
    return [
        {"component": number}
        | {
            name: _lacking(name, record) if value is None else f"{value:.4f}"
            for name, value in zip(columns, row, strict=True)
        }
        for number, row in enumerate(zip_longest(*columns.values()), 1)
    ]


def _lacking(column: str, record: dict[str, Any]) -> str:
    none_at_all = column == "held out" and not record["held_out_correlations"]
    return "too few rows are held out" if none_at_all else ""


def _text(text: str) -> str:
    """Escape text for Markdown, since names and ids come from users' files."""
    return " ".join(map(_word, text.split()))


def _word(word: str) -> str:
    # An address becomes a link even if its marks are escaped.
    if re.search(r"://|www\.|@", word, re.IGNORECASE):
        return f"{_fence(word)} {word} {_fence(word)}"
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word)


def _code(text: str) -> str:
    return f"{_fence(text)}\n{text}\n{_fence(text)}"


def _fence(text: str) -> str:
    return "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
