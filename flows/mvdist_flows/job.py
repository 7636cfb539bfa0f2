"""Read a job file, with errors that say what to change."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

import mvdist
from mvdist_flows.schema import Job


def read_job(path: str | os.PathLike[str]) -> Job:
    """Read and validate a job file. Its paths are relative to the file."""
    file = Path(path).absolute()
    try:
        content = YAML(typ="safe", pure=True).load(file.read_bytes())
        return Job.model_validate(content, context={"folder": file.parent})
    except OSError as error:
        fault = f"cannot read it: {error.strerror}"
    except MarkedYAMLError as error:
        # The values of a repeated key are left out, as one may be a secret.
        problem = str(error.problem).partition(" with value")[0]
        fault = f"line {error.problem_mark.line + 1} is not valid YAML: {problem}"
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
