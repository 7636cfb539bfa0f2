"""Run a tutorial's blocks as its reader would, and write what they give back into the page.

    MVDIST_SHARED=FOLDER python -m tests.support.tutorials [NAME ...]

A `text` block shows what the block before it prints, and a `yaml` block is saved under the name in
its first line. Blocks that need the internet, or that never end, have stand-ins.
"""

import io
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
from PIL import Image

from tests.support.paths import ROOT
from tests.support.services import free_port
from tests.support.tutorial_stand_ins import stand_in_for

TUTORIALS = ROOT / "docs" / "tutorials"
SHOWN_FOLDER, SHOWN_PORT = "/srv/digits", "8786"
_BLOCK = re.compile(
    r"^```(?P<language>python|sh|yaml)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


class Step(NamedTuple):
    language: str
    code: str
    shown: str | None


def steps_of(page):
    return [Step(*block.groups()) for block in _BLOCK.finditer(page.read_text("utf-8"))]


def pictures_of(page):
    return re.findall(r"\]\(images/(.+?)\)", page.read_text("utf-8"))


def run_tutorial(page, folder, data):
    """Run the page in `folder`, with stand-ins from `data`, and return what each step printed."""
    folder, port = folder.resolve(), str(free_port())
    with chdir(folder), _python() as run_python, _shell(folder) as run_shell:
        runners = {"python": run_python, "sh": run_shell, "yaml": _save}
        outputs = []
        for language, code, _ in steps_of(page):
            if stand_in := stand_in_for(code):
                stand_in(code, data)
                outputs.append("")
            else:
                outputs.append(runners[language](code.replace(SHOWN_PORT, port)))
    return [
        re.sub(r" +$", "", output, flags=re.MULTILINE)
        .replace(str(folder), SHOWN_FOLDER)
        .replace(f":{port}", f":{SHOWN_PORT}")
        for output in outputs
    ]


def _save(code):
    Path(code.splitlines()[0].removeprefix("# ")).write_text(code, "utf-8")
    return ""


@contextmanager
def _python():
    """Yield a function that runs code among the variables of the code before it."""
    variables = {}

    def run(code):
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            exec(code, variables)
        return output.getvalue()

    try:
        yield run
    finally:
        plt.close("all")


@contextmanager
def _shell(folder):
    """Yield a function that runs commands in one shell, which ends with all that it started."""
    # The developer's own Prefect server must not get the tutorial's runs.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env["PREFECT_HOME"] = str(folder / ".prefect")
    # Idle Dask processes watch and profile themselves, which adds up on a busy machine.
    env["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "1s"
    env["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    log = folder / ".output"

    def run(code):
        script = f"{{\n{code}}} </dev/null >{log.name} 2>&1; echo done"
        print(script, file=shell.stdin, flush=True)
        assert shell.stdout.readline(), f"{code}failed:\n{log.read_text('utf-8')}"
        return log.read_text("utf-8")

    command = ["bash", "-e", "-o", "pipefail"]
    with subprocess.Popen(command, env=env, start_new_session=True, **pipes) as shell:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def regenerate(page, data):
    """Replace the output and the pictures that a page shows with those of a new run."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = iter(run_tutorial(page, Path(folder), data))
        for name in pictures_of(page):
            # A palette makes the file a third of the size.
            picture = Image.open(Path(folder, name)).convert("RGB")
            palette = picture.quantize(method=Image.Quantize.FASTOCTREE)
            palette.save(TUTORIALS / "images" / name, optimize=True)

    def with_output(block):
        code, output = f"```{block['language']}\n{block['code']}```\n", next(outputs)
        return f"{code}\n```text\n{output}```\n" if output else code

    page.write_text(_BLOCK.sub(with_output, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    pages = [TUTORIALS / f"{name}.md" for name in sys.argv[1:]] or sorted(TUTORIALS.glob("*.md"))
    for page in pages:
        regenerate(page, Path(os.environ["MVDIST_SHARED"]).resolve() / "data")
        print(f"Regenerated {page.name}. Check that its sentences still fit its output.")
