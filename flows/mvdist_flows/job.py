"""The job file: its schema, and errors that say what to change."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

import mvdist


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        known = list(cls.model_fields)
        if not isinstance(given, dict):
            raise ValueError(f"expected keys and values, with keys from {', '.join(known)}")
        for key in given:
            if key not in known:
                close = get_close_matches(str(key).lower(), known, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return {key: value for key, value in given.items() if value is not None}


class Cluster(_Section):
    """A running scheduler's address, or how many worker processes to start on this machine."""

    scheduler: str | None = Field(None, min_length=1)
    workers: int | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.scheduler and self.workers:
            raise ValueError("give scheduler or workers, not both")
        return self


class Job(_Section):
    """What to fit and where to publish it. Without a cluster, the flow uses local threads."""

    corpus: str = Field(min_length=1)
    registry: str = Field(min_length=1)
    method: str = "RidgeCCA"
    params: dict[str, Any] = {}
    cluster: Cluster | None = None

    @field_validator("corpus", "registry")
    @classmethod
    def _beside_the_file(cls, path: str, info: ValidationInfo) -> str:
        if "://" in path:
            return path
        folder = (info.context or {}).get("folder", "")
        return os.path.abspath(os.path.join(folder, os.path.expanduser(path)))

    @model_validator(mode="after")
    def _names_an_estimator(self) -> Self:
        mvdist.make_estimator(self.method, self.params)
        return self


def read_job(path: str | os.PathLike[str]) -> Job:
    """Read and validate a job file. Its paths are relative to the file."""
    file = Path(path).absolute()
    try:
        content = YAML(typ="safe", pure=True).load(file.read_bytes())
        return Job.model_validate(content, context={"folder": file.parent})
    except OSError as error:
        fault = f"cannot read it: {error.strerror}"
    except MarkedYAMLError as error:
        fault = f"line {error.problem_mark.line + 1} is not valid YAML: {error.problem}"
    except YAMLError:
        fault = "it is not YAML text; save it as UTF-8"
    except ValidationError as error:
        fault = "; ".join(map(_explain, error.errors()))
    raise mvdist.InputError(f"job file {path}: {fault}")


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"the key {key!r} is required"
    message = error["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
