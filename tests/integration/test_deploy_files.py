"""What can be checked of deploy/ without Docker, Kubernetes or SLURM."""

import logging
import re
import shlex
import subprocess

import kubernetes_validate
import pytest
from dask.utils import parse_bytes
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed.cli import dask_scheduler, dask_worker
from distributed.worker_memory import parse_memory_limit
from ruamel.yaml import YAML

import mvdist
from mvdist_flows.job import read_job
from tests.support.paths import DEPLOY

pytestmark = pytest.mark.skipif(not DEPLOY.is_dir(), reason="deploy/ is not beside the tests")


def documents(name):
    return list(YAML(typ="safe", pure=True).load_all(DEPLOY / name))


def assert_dask_takes(words):
    command = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}[words[1]]
    given = command.make_context(words[1], words[2:]).params
    assert given["dashboard_address"].startswith("127.0.0.1:")
    assert not given["preload_argv"]
    return given


def memory_of(worker_options):
    """What a worker with these options may use on a host of 16 cores."""
    limit, n_threads = worker_options["memory_limit"], worker_options["nthreads"]
    return parse_memory_limit(limit, n_threads, 16, logger=logging.getLogger())


def test_compose_publishes_only_prefect_and_only_on_loopback():
    (compose,) = documents("compose.yaml")
    services = compose["services"]
    assert [port for service in services.values() for port in service.get("ports", ())] == [
        "127.0.0.1:4200:4200"
    ]
    assert not any("network_mode" in service for service in services.values())
    assert "PREFECT_SERVER_API_AUTH_STRING" in services["prefect-server"]["environment"]
    assert_dask_takes(shlex.split(services["dask-scheduler"]["command"]))
    worker = assert_dask_takes(shlex.split(services["dask-worker"]["command"]))
    assert memory_of(worker) == parse_bytes(f"{services['dask-worker']['mem_limit']}ib")
    assert services["prefect-worker"]["command"].endswith("--limit 1")
    assert read_job(DEPLOY / "job.yaml").cluster.scheduler in services["dask-worker"]["command"]


def test_the_image_is_not_root_and_copies_what_is_there():
    text = (DEPLOY / "Dockerfile").read_text()
    assert re.findall(r"^USER (\d+)", text.rpartition("\nFROM ")[2], re.MULTILINE) == ["10001"]
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    copied = [path for line in re.findall(r"^COPY (?!-)(.*) ", text, re.M) for path in line.split()]
    assert len(copied) == 5
    assert all((DEPLOY.parent / path).exists() and f"!{path}" in allowed for path in copied)


def test_the_kubernetes_manifests_fit_the_schema():
    (kustomization,) = documents("kubernetes/kustomization.yaml")
    resources = [
        resource
        for name in kustomization["resources"]
        for resource in documents(f"kubernetes/{name}")
    ]
    for resource in resources:
        kubernetes_validate.validate(resource, "1.37", strict=True)
    pods = [
        resource["spec"]["template"]["spec"]
        for resource in resources
        if "template" in resource["spec"]
    ]
    assert len(pods) == 5
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in pods)
    assert not any(
        "type" in resource["spec"] for resource in resources if resource["kind"] == "Service"
    )
    containers = {container["name"]: container for pod in pods for container in pod["containers"]}
    scheduler, worker = containers["dask-scheduler"], containers["dask-worker"]
    assert_dask_takes(scheduler["command"] + scheduler["args"])
    (variable,) = worker["env"]
    assert variable["valueFrom"] == {"resourceFieldRef": {"resource": "limits.memory"}}
    # Kubernetes puts the limit there in bytes.
    limit = parse_bytes(worker["resources"]["limits"]["memory"])
    arguments = [word.replace(f"$({variable['name']})", str(limit)) for word in worker["args"]]
    assert memory_of(assert_dask_takes(worker["command"] + arguments)) == limit
    assert containers["prefect-worker"]["command"][-2:] == ["--limit", "1"]
    assert read_job(DEPLOY / "kubernetes/job.yaml").cluster.tls


def test_the_slurm_job_gives_a_batch_script():
    cluster = read_job(DEPLOY / "slurm/job.yaml").cluster
    assert mvdist.find_cluster_class(cluster.class_name) is SLURMCluster
    of_the_cluster = ("security", "shared_temp_directory", "scheduler_options")
    options = {key: value for key, value in cluster.options.items() if key not in of_the_cluster}
    script = SLURMJob("tls://127.0.0.1:8786", name="worker", **options).job_script()
    assert "#SBATCH --cpus-per-task=8" in script
    for text in (script, (DEPLOY / "slurm/retrain.sbatch").read_text()):
        subprocess.run(["bash", "-n"], input=text, text=True, check=True)
