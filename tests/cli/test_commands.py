"""The commands, run as a user runs them."""

import io
import json
import logging
import os
import shlex
import signal
import subprocess
import sys
import uuid
import warnings

import httpx
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose

import mvdist
from mvdist.cli.main import main
from tests.support.assertions import assert_same_model
from tests.support.services import run_mvdist
from tests.support.views import framed, linked_views

X, Y = (framed(view) for view in linked_views())

# Loaded by every Python process of a command, the embedded server and the workers included.
SOCKET_AUDIT = """
import os, sys

def record(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple):
            with open(os.environ["SOCKET_LOG"], "a") as log:
                print(event, address[0], file=log)
            if address[0] not in ("127.0.0.1", "::1", "localhost", b"127.0.0.1"):
                raise OSError("only loopback is allowed here")

sys.addaudithook(record)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    mvdist.ingest(tmp_path / "corpus.zarr", {"x": X, "y": Y[:290]}, block_rows=64)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def leftovers(monkeypatch):
    """The processes that descend from this test's commands and are still running."""
    tag = uuid.uuid4().hex
    monkeypatch.setenv("TEST_TAG", tag)

    def find(patience=0):
        tagged = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TEST_TAG") == tag
        ]
        return psutil.wait_procs(tagged, patience)[1] if patience else tagged

    yield find
    for process in find():
        process.kill()


@pytest.fixture
def call(monkeypatch, capfd):
    """Run the command's entry point in this process, to spare it two seconds of imports."""

    def call(*arguments, input=""):
        monkeypatch.setattr(sys, "argv", ["mvdist", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input.encode())))
        monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
        handler = signal.getsignal(signal.SIGTERM)
        capfd.readouterr()
        try:
            with warnings.catch_warnings(action="default"), pytest.raises(SystemExit) as ended:
                main()
        finally:
            signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(arguments, ended.value.code or 0, *capfd.readouterr())

    return call


def test_fit_info_and_transform(folder, call):
    fit = run_mvdist("fit", "corpus.zarr", "--out", "model", "-k", 3, "--set", "shrinkage=1e-2")
    assert fit.stderr == "Note: left out 10 of 300 rows, which lack a view\n"
    model = mvdist.load_model("model")
    assert_same_model(model, mvdist.RidgeCCA(3, shrinkage=0.01).fit([X[:290], Y[:290]]))
    assert f"{model.correlations_[0]:.3f}     {model.cv_correlations_[0]:.3f}" in fit.stdout
    assert call("info", "model").stdout == fit.stdout

    facts = json.loads(call("info", "model", "--json").stdout)
    assert facts["corpus"] == {"path": str(folder / "corpus.zarr"), "version": 1}
    assert facts["cv_correlations"] == model.cv_correlations_.tolist()
    assert "300 rows: 290 complete, 10 lack a view" in call("info", "corpus.zarr").stdout

    printed = pd.read_csv(io.StringIO(run_mvdist("transform", "model", "corpus.zarr").stdout))
    assert call("transform", "model", "corpus.zarr", "--out", "s.parquet").returncode == 0
    pd.testing.assert_frame_equal(printed, pd.read_parquet("s.parquet"))
    assert_allclose(printed.filter(like="x_"), model.transform({"x": X})["x"])


@pytest.mark.slow
def test_a_scheduler_is_given_the_work(folder, client):
    from distributed import get_task_stream

    address = client.scheduler.address
    with get_task_stream(client) as stream:
        result = run_mvdist("fit", "corpus.zarr", "--out", "model", "--scheduler", address)
    assert result.returncode == 0, result.stderr
    assert any(task["key"].startswith("mvdist_read") for task in stream.data)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit typo.zarr --out m", "no corpus at"),
        ("fit corpus.zarr", "Missing option '--out'"),
        ("fit corpus.zarr --out corpus.zarr", "choose another path"),
        ("fit corpus.zarr --out m --method ridgecca", "did you mean 'RidgeCCA'?"),
        ("fit corpus.zarr --out m --set shrinkag=1", "did you mean 'shrinkage'?"),
        ("fit corpus.zarr --out m --set shrinkage=2", "from 0 to 1"),
        ("fit corpus.zarr --out m --set shrinkage", "NAME=VALUE"),
        ("transform corpus.zarr corpus.zarr", "not a model"),
        ("info .", "not an mvdist corpus or model"),
        ("demo --out .", "did not make"),
        ("run absent.yaml", "cannot read it"),
        ("models rollback corpus.zarr", "not a registry"),
        ("held drop corpus.zarr 12ab", "does not name one held segment"),
    ],
)
def test_a_mistake_gives_one_line(folder, call, command, message):
    # The commands that import the flows change the environment, so they get a real process.
    run = run_mvdist if command.startswith(("demo", "run")) else call
    result = run(*command.split())
    assert result.returncode != 0
    assert not result.stdout
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


@pytest.mark.slow
def test_only_flows_wait_for_prefect(folder):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "mvdist", *arguments]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in lines.splitlines()}

    assert not imported("--help") & {"prefect", "dask", "sklearn", "numpy"}
    fitting = imported("fit", "corpus.zarr", "--out", "model")
    assert "dask" in fitting
    assert not fitting & {"prefect", "dask_ml"}


@pytest.mark.slow
def test_the_demo_stays_on_loopback_and_leaves_no_process(tmp_path, monkeypatch, leftovers):
    (tmp_path / "sitecustomize.py").write_text(SOCKET_AUDIT)
    (tmp_path / ".env").write_text("PREFECT_API_URL=http://127.0.0.1:1/api\n")
    monkeypatch.chdir(tmp_path)
    for name in ("CI", "DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED"):
        monkeypatch.delenv(name, raising=False)
    audited = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]),
        "SOCKET_LOG": str(tmp_path / "sockets"),
        "PREFECT_API_URL": "http://127.0.0.1:1/api",
    }
    result = run_mvdist("demo", "--out", "a demo", env=os.environ | audited)
    assert result.returncode == 0, result.stderr
    assert not leftovers(patience=2)
    assert "on 2 Dask workers" in result.stderr
    assert "Traceback" not in result.stderr
    hosts = {line.split()[1] for line in (tmp_path / "sockets").read_text().splitlines()}
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "b'127.0.0.1'", "::1", "localhost"}

    model = mvdist.load_model("a demo/models")
    held_out = model.held_out_.correlations[0]
    assert min(held_out, model.cv_correlations_[0]) > 0.75
    assert f"{model.correlations_[0]:.3f}     {held_out:.3f}" in result.stdout
    page, headline = tmp_path / "a demo" / "report.html", "All 5 components hold on held-out rows"
    assert headline in page.read_text("utf-8")
    assert headline in result.stdout
    assert f"Report: {page}" in result.stdout
    suggested = [shlex.split(line) for line in result.stdout.split("Try next:\n")[1].splitlines()]
    for command in suggested[:-1]:
        assert run_mvdist(*command[1:]).returncode == 0


@pytest.fixture(scope="module")
def prefect_home(tmp_path_factory):
    """Shared, because Prefect takes many seconds to create its database."""
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture
def job(folder, prefect_home, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(prefect_home))
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    (folder / "jobs").mkdir()
    return folder / "jobs" / "job.yaml"


@pytest.mark.slow
def test_run_drives_the_named_cluster_and_reports_bad_input_plainly(job, client):
    from distributed import get_task_stream

    text = "corpus: ../corpus.zarr\nregistry: models\nparams: {n_components: 3}\nreport: false\n"
    job.write_text(f"{text}cluster: {{scheduler: '{client.scheduler.address}'}}\n")
    with get_task_stream(client) as stream:
        result = run_mvdist("run", "jobs/job.yaml", "--json")
    assert json.loads(result.stdout)["version"] == 1
    assert any(task["key"].startswith("mvdist_read") for task in stream.data)
    with pytest.warns(mvdist.MvdistWarning, match="lack a view"):
        expected = mvdist.RidgeCCA(3).fit(mvdist.training_rows("corpus.zarr"))
    assert_same_model(mvdist.load_model("jobs/models"), expected)

    job.write_text(text.replace("n_components", "shrinkage"))
    assert run_mvdist("run", job).stderr.startswith("Error: shrinkage must be from 0 to 1")
    job.write_text(text.replace("registry: models", "registry: others"))
    next(job.parent.parent.glob("corpus.zarr/segments/*/views/x/c/0/0")).unlink()
    result = run_mvdist("run", job)
    assert result.returncode == 1
    assert "Error: chunk " in result.stderr
    assert "Traceback" not in result.stderr


def test_a_run_without_a_server_retries_only_what_may_pass(job, monkeypatch):
    from mvdist_flows.direct import run_directly

    job.write_text("corpus: ../corpus.zarr\nregistry: m\nreport: false\nretries: {delay: 0}\n")
    faults, retrain = [mvdist.ClusterError("no workers")], mvdist.retrain

    def failing(*arguments, **options):
        if faults:
            raise faults.pop()
        return retrain(*arguments, **options)

    monkeypatch.setattr(mvdist, "retrain", failing)
    log = logging.getLogger(__name__)
    assert run_directly("retrain", job, log).outcome == "promoted"
    faults.append(mvdist.InputError("a mistake"))
    with pytest.raises(mvdist.InputError, match="a mistake"):
        run_directly("retrain", job, log)


STOPPED_IN_A_FINALISER = """
import signal, sys, time
from mvdist.cli.main import commands, main

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

@commands.command()
def linger():
    Garbage()
    time.sleep(20)

sys.argv[1:] = ["linger"]
main()
"""


def test_a_sigterm_that_arrives_in_a_finaliser_still_stops_the_command():
    result = subprocess.run([sys.executable, "-c", STOPPED_IN_A_FINALISER], capture_output=True)
    assert (result.returncode, result.stderr) == (128 + signal.SIGTERM, b"")


# As a user's script starts a flow, on an embedded server.
FLOW_SCRIPT = "import sys; from mvdist_flows.flows import retrain; retrain(sys.argv[1])"


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker(job, leftovers, ending):
    job.write_text(
        "corpus: ../corpus.zarr\nregistry: models\nmethod: KernelCCA\ncluster: {workers: 1}\n"
    )
    command = [sys.executable, "-m", "mvdist", "run", job]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("Dask workers" in line for line in process.stderr)
        assert len(leftovers()) >= 2
        assert not any("embedded_server" in child.cmdline()[-1] for child in leftovers())
        process.send_signal(ending)
        _, errors = process.communicate(timeout=120)
    assert process.returncode != 0, errors
    assert not leftovers(patience=30)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_demo_leaves_no_server_or_worker(folder, leftovers, ending):
    command = [sys.executable, "-m", "mvdist", "demo"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("Dask workers" in line for line in process.stderr)
        assert len(leftovers()) >= 3
        (server,) = (child for child in leftovers() if "embedded_server" in child.cmdline()[-1])
        ((host, port),) = {link.laddr for link in server.net_connections() if not link.raddr}
        assert host == "127.0.0.1"
        stranger = httpx.post(f"http://{host}:{port}/api/flows/filter", trust_env=False, timeout=60)
        assert stranger.status_code == 401
        # SLURM and systemd terminate the server too, at the same time.
        server.terminate()
        process.send_signal(ending)
        _, errors = process.communicate(timeout=120)
    assert "Unable to connect" not in errors
    assert process.returncode != 0, errors
    assert not leftovers(patience=30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seconds", "cause"), [("1", "did not start in 1 s"), ("300", "file is not a database")]
)
def test_a_server_that_does_not_start_says_why(job, leftovers, seconds, cause):
    job.write_text("corpus: ../corpus.zarr\nregistry: models\n")
    (job.parent / "prefect.db").write_text("damaged" * 100)
    settings = {
        "PREFECT_HOME": str(job.parent),
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": seconds,
    }
    command = [sys.executable, "-c", FLOW_SCRIPT, job]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    error = result.stderr.splitlines()[-1]
    assert error.startswith("mvdist.errors.MvdistError: the embedded Prefect server")
    assert cause in error
    assert not leftovers(patience=5)


def test_from_files_to_scores_and_back_to_a_smaller_corpus(tmp_path, monkeypatch, call):
    monkeypatch.chdir(tmp_path)
    X.rename_axis("mouse").assign(diet="fish").to_csv("g.csv")
    Y[20:][::-1].rename_axis("Sample").to_csv("l.csv", sep=";", decimal=",")
    files = ["genes=g.csv", "lipids=l.csv", "--id=mouse", "--id=lipids=Sample", "--label=diet"]

    first = call("ingest", "c", *files).stdout
    assert "300 added" in first
    assert "300 rows: 280 complete, 20 lack a view" in first
    assert ["lipids", "280", "5", "float64", "False"] in [
        line.split() for line in first.splitlines()
    ]
    again = json.loads(call("ingest", "c", *files, "--json").stdout)
    assert (again["version"], again["unchanged"]) == (1, 300)

    assert call("fit", *files, "--out", "model").returncode == 0
    model = mvdist.load_model("model")
    assert_same_model(model, mvdist.RidgeCCA("auto").fit([X[20:], Y[20:]]))
    assert list(model.weights_["lipids"].index) == list(Y.columns)
    call("transform", "model", "lipids=l.csv", "--id", "sample", "--out", "scores.csv")
    scores = pd.read_csv("scores.csv", index_col="id")
    assert_allclose(scores.loc[Y.index[20:]], model.transform([None, Y[20:]])[1])

    assert "2 deleted" in call("delete", "c", "item1", "--ids-from=-", input="item2\n").stdout
    assert "Versions removed: 2" in call("compact", "c", "--grace", "0").stdout
    assert "All 7 chunks are whole" in call("info", "c", "--verify").stdout
