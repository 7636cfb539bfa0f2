"""Print pip constraints that pin each of mvdist's requirements to its declared lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
for_users = [extras[name] for name in extras if name not in ("test", "docs", "lint")]
for requirements in (project["dependencies"], *for_users):
    for requirement in requirements:
        bound = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
        if not bound:
            raise SystemExit(f"{requirement} has no lower bound")
        print(f"{bound[1]}=={bound[2]}")
