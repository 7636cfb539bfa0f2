"""The sections of a job file."""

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
    model_config = ConfigDict(frozen=True, strict=True, hide_input_in_errors=True)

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
    ca_file: Place
    cert: Place
    key: Place


class Cluster(_Section):
    """A running scheduler's address, or what to start: processes here, or a cluster class."""

    scheduler: str | None = Field(None, min_length=1)
    workers: int | None = Field(None, gt=0)
    class_name: str | None = Field(None, alias="class")
    # These can hold secrets.
    options: dict[str, Any] = Field({}, repr=False)
    tls: Tls | None = None
    worker_timeout: Seconds | None = None
    scheduler_timeout: Seconds | None = None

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
    """How to read the sources: the options of `mvdist.open_files`, and `replace`."""

    id: Any = None
    label: Any = None
    group: Any = None
    items: Any = None
    missing: Any = None
    na: Any = None
    real: Any = None
    categories: str | list[str] | None = None
    separator: Any = None
    decimal: Any = None
    header: Any = None
    encoding: Any = None
    by_position: bool = False
    gaps_are_fill: bool = False
    replace: bool = False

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
    holdout: float = Field(0.1, gt=0, le=0.5)
    tolerance: float = Field(0.001, ge=0, allow_inf_nan=False)


class Retries(_Section):
    """How often, and after how long, a task is retried. Bad input is never tried again."""

    count: int = Field(2, ge=0)
    delay: Seconds = 10.0


class Job(_Section):
    """What to fit and where to publish it. Without a cluster, the flows use local threads."""

    sources: dict[str, Place] = {}
    ingest: Ingest = Ingest.model_construct()
    corpus: Place | None = None
    method: str = "RidgeCCA"
    params: dict[str, Any] = {}
    ordered: bool | None = None
    cluster: Cluster | None = None
    registry: Place
    gate: Gate = Gate.model_construct()
    scores: Place | None = None
    vectors: Place | None = None
    report: Place | bool = True
    retries: Retries = Retries.model_construct()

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
