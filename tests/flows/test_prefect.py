"""The flows on a real Prefect server, with a real worker and a separate Dask cluster."""

import json
import os
import shlex
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import mvdist
from tests.support.paths import DEPLOY, ROOT
from tests.support.retraining import Site, batch, scrambled
from tests.support.services import dask_cluster, free_port, run_mvdist, running, wait_until

pytestmark = pytest.mark.slow


class Server:
    def __init__(self, folder, port):
        self.log, self.port, self.process = folder / "server.log", port, ExitStack()
        self.env = {name: value for name, value in os.environ.items() if "PREFECT" not in name} | {
            "DO_NOT_TRACK": "1",
            "no_proxy": "127.0.0.1",
            "PREFECT_HOME": str(folder),
            "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_SERVER_DATABASE_TIMEOUT": "120",
            "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "120",
            "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "2",
            "PREFECT_WORKER_QUERY_SECONDS": "1",
            "PREFECT_RUNNER_POLL_FREQUENCY": "1",
            "DASK_MVDIST__CONNECT_TIMEOUT": "120s",
        }

    def start(self):
        arguments = ["server", "start", "--host", "127.0.0.1", "--port", self.port]
        self.process.enter_context(running(self.log, "prefect", *arguments, env=self.env))
        wait_until(lambda: self.find("health"), "the Prefect server")

    def kill(self):
        self.process.close()

    def deploy_with_its_slot_lost(self, name):
        """The deployment of 0.2.0, as a restart of the server during a run left it."""
        deployment = self.call(
            "POST",
            "deployments/",
            name=name,
            flow_id=self.call("POST", "flows/", name="retrain")["id"],
            concurrency_limit=1,
            concurrency_options={"collision_strategy": "CANCEL_NEW"},
        )
        limit = deployment["global_concurrency_limit"]["id"]
        self.call("PATCH", f"v2/concurrency_limits/{limit}", active_slots=1)

    def call(self, method, path, **body):
        url = f"{self.env['PREFECT_API_URL']}/{path}"

        def answered():
            response = httpx.request(method, url, json=body, trust_env=False, timeout=300)
            # The server's answer while its SQLite file is locked. Prefect's own client retries too.
            return response.status_code != 503 and response

        response = wait_until(answered, path)
        return (
            response.raise_for_status().json() if response.content else response.raise_for_status()
        )

    def find(self, path):
        with suppress(httpx.HTTPError):
            return self.call("GET", path)

    def finished_run(self, **where):
        ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}}
        return wait_until(
            lambda: self.call("POST", "flow_runs/filter", flow_runs=ended | where), "a run to end"
        )[0]

    def start_run(self, deployment):
        path = f"deployments/{deployment['id']}/create_flow_run"
        return self.call("POST", path, idempotency_key=uuid.uuid4().hex)["id"]

    def run_now(self, deployment):
        return self.finished_run(id={"any_": [self.start_run(deployment)]})

    def artifacts(self, run):
        found = self.call(
            "POST", "artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}}
        )
        return {artifact["type"]: artifact["data"] for artifact in found}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("prefect"), free_port())
    with server.process:
        server.start()
        yield server


@pytest.fixture
def tls(tmp_path):
    """The environment that deploy/tls describes, with certificates that its script made."""
    subprocess.run([DEPLOY / "tls/make-certificates.sh", tmp_path / "tls"], check=True)
    settings = (DEPLOY / "tls/dask.yaml").read_text().replace("/etc/mvdist", str(tmp_path))
    (tmp_path / "dask.yaml").write_text(settings)
    return os.environ | {"DASK_CONFIG": str(tmp_path / "dask.yaml")}


def test_the_deployment_trains_promotes_and_holds(server, tls, tmp_path):
    site, job = Site(tmp_path, mvdist.RidgeCCA()), tmp_path / "job.yaml"
    site.add(batch(0, 2000))
    # The worker makes the pool: `prefect work-pool create` would fetch from the internet.
    worker = ["worker", "start", "--pool", "mvdist", "--type", "process", "--limit", 1]
    with (
        dask_cluster(tmp_path, 2, tls) as (address, _, _),
        running(tmp_path / "prefect-worker.log", "prefect", *worker, env=server.env),
    ):
        assert address.startswith("tls://")
        files = "{ca_file: tls/ca.pem, cert: tls/dask.pem, key: tls/dask.key}"
        cluster = f"{{scheduler: '{address}', tls: {files}}}"
        settings = "corpus: corpus\nregistry: models\nreport: false\nparams: {n_components: 2}\n"
        job.write_text(f"{settings}cluster: {cluster}\n")
        wait_until(lambda: server.find("work_pools/mvdist"), "the work pool")
        server.deploy_with_its_slot_lost("nightly")
        deploy = ["--no-prompt", "deploy", "--all", "--prefect-file", DEPLOY / "prefect.yaml"]
        env = server.env | {"MVDIST_JOB": str(job)}
        with running(tmp_path / "deploy.log", "prefect", *deploy, env=env) as deploying:
            assert deploying.wait(300) == 0
        for name in ("train/monthly", "ingest/on-demand", "transform/on-demand"):
            assert server.call("GET", f"deployments/name/{name}")["parameters"] == {
                "job_file": str(job)
            }
        nightly = server.call("GET", "deployments/name/retrain/nightly")
        assert nightly["global_concurrency_limit"] is None
        assert nightly["schedules"][0]["schedule"]["cron"] == "0 2 * * *"

        first = next_scheduled_run(server, nightly)
        assert (first["auto_scheduled"], first["state_name"]) == (True, "Promoted")
        assert mvdist.current_version(site.registry) == 1

        site.add(batch(2000))
        second = server.run_now(nightly)
        assert second["state"]["message"] == "Promoted version 2."
        artifacts = server.artifacts(second)
        assert artifacts["progress"] == 100
        assert "against 0" in artifacts["markdown"]
        assert (
            json.loads(artifacts["table"])[0]["training"] == f"{site.model().correlations_[0]:.4f}"
        )
        site.assert_as_from_scratch()

        bad = site.add(scrambled(batch(3000, 100)))
        third = server.run_now(nightly)
        assert (third["state_type"], third["state_name"]) == ("FAILED", "Held")
        assert bad[:8] in third["state"]["message"]
        assert f"mvdist held drop {site.corpus} {bad[:8]}" in server.artifacts(third)["markdown"]
        assert mvdist.current_version(site.registry) == 2
        assert "Receive client connection" in (tmp_path / "scheduler.log").read_text()


def next_scheduled_run(server, deployment):
    """Move the schedule to a few seconds from now, and wait for the run that the server makes."""
    path = f"deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}"
    of_deployment = {"deployment_id": {"any_": [deployment["id"]]}}
    for seconds in (4, 15, 60, 240):
        due = datetime.now(UTC) + timedelta(seconds=seconds)
        once = f"DTSTART:{due:%Y%m%dT%H%M%S}\nRRULE:FREQ=DAILY;COUNT=1"
        server.call("PATCH", path, schedule={"rrule": once, "timezone": "UTC"})
        server.call("POST", f"deployments/{deployment['id']}/schedule")
        # A busy server may have come to it too late.
        soon = {"expected_start_time": {"before_": due.isoformat()}}
        if server.call("POST", "flow_runs/filter", flow_runs=of_deployment | soon):
            return server.finished_run(**of_deployment)
    raise AssertionError("the server scheduled no run")


def test_passing_faults_are_retried_and_bad_input_is_not(server, tmp_path):
    command = [sys.executable, "-m", "tests.support.flow_scenarios", tmp_path]
    result = subprocess.run(
        command, cwd=ROOT, env=server.env, capture_output=True, text=True, timeout=900
    )
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        ["ingest", "Completed", 0],
        ["bad input", "Failed", 1],
        ["lasting fault", "Failed", 3],
        ["passing faults", "Promoted", 3],
        ["nothing new", "Unchanged", 1],
        ["transform", "Completed", 0],
        ["classifier", "Promoted", 1],
        ["classes", "Completed", 0],
        ["worse", "Rejected", 1],
        ["in place", "Promoted", 1],
        ["too few rows", "Unchecked", 1],
        ["no artifacts", "Promoted", 1],
    ], result.stderr
    assert len(pd.read_parquet(tmp_path / "scores.parquet")) == 1000
    assert len(pd.read_parquet(tmp_path / "vectors.parquet")) == 1000
    assert set(pd.read_parquet(tmp_path / "classes.parquet")["class"]) == {"up", "down"}
    assert "accuracy" in next(tmp_path.glob("classes/models/*/report.html")).read_text("utf-8")
    (page,) = tmp_path.glob("models/models/*/report.html")
    assert "rows that retraining held out" in page.read_text("utf-8")
    assert (tmp_path / "mine.html").read_text() == "not a report"


def test_names_from_files_stay_text_in_an_artifact(tmp_path):
    script = """
import mvdist
from mvdist.ingestion.quarantine import QuarantinedSegment
from mvdist_flows.artifacts import decision

held = QuarantinedSegment("abc", 3, ["![a](b)", "<i>\\n# c", "www.example.com"], "view '*d*' & `e`")
print(decision(mvdist.Retrained("unchanged", "r", "a ``` $(b)", 1, False, held=[held])))
"""
    env = os.environ | {"PREFECT_HOME": str(tmp_path)}
    page = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    tokens = MarkdownIt().parse(page)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert "'![a](b)', '<i>" in inline[-3].content
    assert inline[-2].content == "'www.example.com')"
    (commands,) = (token.content for token in tokens if token.type == "fence")
    assert shlex.split(commands)[:5] == ["mvdist", "held", "drop", "a ``` $(b)", "abc"]


def test_serve_outlives_a_restart_of_the_server_and_runs_until_it_is_stopped(server, tmp_path):
    Site(tmp_path).add(batch(0))
    job, text = tmp_path / "job.yaml", "corpus: corpus\nregistry: models\nreport: false\n"
    # The first run waits for a scheduler that is not there, and so is under way at the restart.
    cluster = f"{{scheduler: 'tcp://127.0.0.1:{free_port()}'}}"
    job.write_text(f"{text}cluster: {cluster}\nretries: {{count: 0}}\n")
    server.deploy_with_its_slot_lost("served")
    # A schedule that is months away, so that the only runs are those asked for below.
    cron = f"0 2 1 {(datetime.now(UTC).month + 5) % 12 + 1} *"
    serve = ["serve", "job.yaml", "--cron", cron, "--name", "served"]
    # With fewer retries, Prefect gives up on the server in seconds instead of minutes.
    env = server.env | {"PREFECT_CLIENT_MAX_RETRIES": "1", "DASK_MVDIST__CONNECT_TIMEOUT": "5s"}
    log = tmp_path / "serve.log"
    with running(log, "mvdist", *serve, env=env) as process:
        path = "deployments/name/retrain/served"
        wait_until(lambda: server.find(path)["schedules"], "the deployment")
        deployment = server.find(path)
        assert deployment["schedules"][0]["schedule"]["cron"] == cron
        first = f"flow_runs/{server.start_run(deployment)}"
        wait_until(lambda: server.find(first)["state_type"] == "RUNNING", "the first run")
        server.kill()
        wait_until(lambda: "waiting for it" in log.read_text(), "Prefect to give up")
        job.write_text(text)
        server.start()
        assert server.run_now(deployment)["state_name"] == "Promoted"
        process.send_signal(signal.SIGTERM)
        process.wait(300)
    assert server.find(path)["paused"]
    assert mvdist.current_version(tmp_path / "models") == 1

    alone = {name: value for name, value in server.env.items() if name != "PREFECT_API_URL"}
    refused = run_mvdist(*serve, cwd=tmp_path, env=alone)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "needs a running Prefect server" in refused.stderr
