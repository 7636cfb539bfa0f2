"""The sections of a job file. docs/reference/job-file.md is made from their descriptions."""

import os
from difflib import get_close_matches
from typing import Annotated, Any, Self

from dask.utils import parse_timedelta
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

import mvdist


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    if "://" in path:
        return path
    folder = (info.context or {}).get("folder", "")
    return os.path.abspath(os.path.join(folder, os.path.expanduser(path)))


def _seconds(duration: Any) -> float:
    try:
        return float(parse_timedelta(duration))
    except (KeyError, ValueError, IndexError, TypeError):
        raise ValueError(f"expected a duration such as 30s or 2h, got {duration!r}") from None


Place = Annotated[str, Field(min_length=1), AfterValidator(_beside_the_file)]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, hide_input_in_errors=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(given, dict):
            raise ValueError(f"expected keys and values, with keys from {', '.join(known)}")
        for key in given:
            if key not in known:
                close = get_close_matches(str(key).lower(), known, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return {key: value for key, value in given.items() if value is not None}


class Tls(_Section):
    """The files, in PEM format, with which to join a scheduler at a `tls://` address."""

    ca_file: Place
    """The certificate of the authority that signed the cluster's certificates."""
    cert: Place
    """This client's certificate."""
    key: Place
    """This client's private key."""


class Cluster(_Section):
    """Where the work runs.

    Give `scheduler` to join a running Dask cluster, `workers` alone to start processes on this
    machine, or `class` to start another kind of cluster for the run.
    """

    scheduler: str | None = Field(None, min_length=1)
    """The address of a running Dask scheduler, such as `tcp://host:8786`."""
    workers: int | None = Field(None, gt=0)
    """How many workers to start."""
    class_name: str | None = Field(None, alias="class")
    """The dotted name of a Dask cluster class, such as `dask_jobqueue.SLURMCluster`. The class is
    imported, so a job file can run code: trust it as you would a script."""
    # These can hold secrets.
    options: dict[str, Any] = Field({}, repr=False)
    """The arguments of that class."""
    tls: Tls | None = None
    """Certificates, for a scheduler whose address starts with `tls://`."""
    worker_timeout: Seconds | None = None
    """How long to wait for absent or paused workers, as a duration such as `2h`. The default is
    the setting `mvdist.worker-timeout` (docs/guide/clusters.md)."""
    scheduler_timeout: Seconds | None = None
    """How long to wait for a scheduler that does not answer, as a duration. The default is the
    setting `mvdist.scheduler-timeout`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.scheduler and (self.workers or self.class_name):
            raise ValueError(
                f"give scheduler or {'workers' if self.workers else 'class'}, not both"
            )
        if self.options and not self.class_name:
            raise ValueError("options are the arguments of a class; name one")
        if self.tls and not (self.scheduler or "").startswith("tls://"):
            raise ValueError("tls needs a scheduler whose address starts with tls://")
        if self.class_name:
            mvdist.find_cluster_class(self.class_name)
        return self


class Ingest(_Section):
    """How to read the sources. docs/guide/files.md explains these options with examples.

    The keys from `id` to `encoding`, other than `categories`, take one value for all views, or a
    value for each, as in `id: {genes: Sample, lipids: mouse}`.
    """

    id: Any = None
    """The column on which to join the views, or another file's, as in `meta.csv#key`. Without it,
    row names are used if every file has them, and otherwise rows pair by position."""
    label: Any = None
    """The column of the labels, or another file's, as in `meta.csv#diet`."""
    group: Any = None
    """The column of the groups that validation keeps together, such as patients, or another
    file's."""
    items: Any = None
    """`rows` or `columns`: where a file has its items, if the files do not settle it."""
    missing: Any = None
    """What to do with empty cells: `refuse` them, which is the default, `keep` them for the model,
    take the row's view to be `absent`, or fill them with the column's `mean` or with a number."""
    na: Any = None
    """A number or word that stands for an empty cell, such as -999, or a list of them."""
    real: Any = None
    """A number or column that is a measurement although it looks like a code or a key, or a list
    of them."""
    categories: str | list[str] | None = None
    """The views whose columns of text become indicators. The view that `params` names as
    `confounds` is always one of them."""
    separator: Any = None
    """What separates the cells of a text file, if that is ambiguous: a character, `tab` or
    `space`."""
    decimal: Any = None
    """The decimal mark of a text file, `.` or `,`, if that is ambiguous."""
    header: Any = None
    """The number of the line with the column names, or 0 for none. `1-2` also skips line 2."""
    encoding: Any = None
    """The encoding of a text file that is not UTF-8 or UTF-16, such as `cp1252`."""
    by_position: bool = False
    """Pair rows by position although the files seem to have ids."""
    gaps_are_fill: bool = False
    """Read a missing chunk of a Zarr array as its fill value, and not as damage."""
    replace: bool = False
    """Let new values replace those that the corpus holds for the same id and view."""

    @field_validator("id", "label", "group")
    @classmethod
    def _column_or_file(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, dict):
            return {view: cls._column_or_file(given, info) for view, given in value.items()}
        if not isinstance(value, str):
            return value
        file, _, column = value.partition("#")
        signs = ("." in file, bool(file and column), os.path.exists(_beside_the_file(file, info)))
        return _beside_the_file(value, info) if sum(signs) > 1 else value


class Gate(_Section):
    """How a new model is compared with the current one (docs/guide/retraining.md)."""

    holdout: float = Field(0.1, gt=0, le=0.5)
    """The share of the rows that no version is trained on: above 0 and at most 0.5."""
    tolerance: float = Field(0.001, ge=0, allow_inf_nan=False)
    """How far the new model's held-out correlation and recall, or its accuracy, may be below the
    current model's, beyond noise."""


class Retries(_Section):
    """When to try a failed step again.

    That is done after a lost cluster, a racing writer and a failing disk or network, and never
    after bad input.
    """

    count: int = Field(2, ge=0)
    """How many times to try again."""
    delay: Seconds = 10.0
    """How long to wait before each try: seconds, or a duration such as `2m`."""


class Job(_Section):
    """What to read, what to fit, and where to publish the model."""

    sources: dict[str, Place] = {}
    """For each view, the file, folder or glob where its rows arrive, as in
    `{image: incoming/image, text: "texts/*.parquet"}`."""
    ingest: Ingest = Ingest.model_construct()
    """How to read the sources."""
    corpus: Place | None = None
    """The path of the corpus, to which each run adds the new source files. Without it, every run
    reads the sources in full where they lie. A job needs `corpus`, `sources` or both."""
    method: str = "RidgeCCA"
    """The name of an estimator (docs/reference/api.md), or of a method that another package
    installs."""
    params: dict[str, Any] = {}
    """The estimator's parameters, as in `{n_components: 10}`. Without `n_components`, a new
    registry gets `auto` if the method has it (docs/guide/components.md)."""
    ordered: bool | None = None
    """`true` if the rows are a series, and `false` if their order means nothing. By default the
    first run finds out (docs/guide/study-design.md)."""
    cluster: Cluster | None = None
    """The Dask cluster to run on. Without it, a run uses this machine's threads."""
    registry: Place
    """The path of the registry, the folder that holds the model's versions."""
    gate: Gate = Gate.model_construct()
    """How a new model is compared with the current one."""
    scores: Place | None = None
    """The `.parquet` or `.zarr` path where the `transform` flow writes every row's scores, or a
    classifier's predictions."""
    vectors: Place | None = None
    """The `.parquet` path where the `transform` flow writes the vectors for a search index
    (docs/guide/vector-search.md)."""
    report: Place | bool = True
    """An `.html` path for the report on a promoted version, or `false` for no report. By default
    it goes into the version's folder."""
    retries: Retries = Retries.model_construct()
    """When to try a failed step again."""

    @field_validator("report", mode="before")
    @classmethod
    def _page_or_switch(cls, value: Any) -> Any:
        if not (isinstance(value, bool) or str(value).lower().endswith((".html", ".htm"))):
            raise ValueError("expected a path that ends in .html, or false for no report")
        return value

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.corpus or self.sources):
            raise ValueError("the key 'corpus' is required")
        if "ingest" in self.model_fields_set and not self.sources:
            raise ValueError("ingest says how to read the sources; name some")
        if self.scores and not self.scores.lower().endswith((".parquet", ".zarr")):
            raise ValueError("scores must end in .parquet or .zarr")
        estimator = mvdist.make_estimator(self.method, self.params)
        if self.vectors and not self.vectors.lower().endswith(".parquet"):
            raise ValueError("vectors must end in .parquet")
        if self.vectors and not hasattr(estimator, "write_vectors"):
            raise ValueError(f"{self.method} is a classifier, which has no vectors")
        return self

    @property
    def file_options(self) -> dict[str, Any]:
        """The keywords of `mvdist.open_files`. Text among the confounds is categories."""
        options = self.ingest.model_dump(exclude={"replace"})
        given, confounds = self.ingest.categories or [], self.params.get("confounds")
        if isinstance(confounds, str) and confounds in self.sources:
            options["categories"] = [confounds, *([given] if isinstance(given, str) else given)]
        return options

    def rows(self) -> Any:
        """The corpus's path or, without one, the sources where they lie."""
        return self.corpus or mvdist.open_files(self.sources, **self.file_options)
