"""Flows in one process, against the server in PREFECT_API_URL. Each prints how it ended.

python -m tests.support.flow_scenarios FOLDER
"""

import json
import sys
from pathlib import Path

from prefect.client.orchestration import SyncPrefectClient

import mvdist
from mvdist_flows import flows
from tests.support.retraining import batch


def fail(*arguments, **options):
    raise OSError("the server is down")


def main(folder):
    calls, retrain = [], mvdist.retrain

    def run(name, flow, text, failures=()):
        def unsteady(*arguments, **options):
            calls.append(name)
            if calls.count(name) <= len(failures):
                raise failures[calls.count(name) - 1]
            return retrain(*arguments, **options)

        mvdist.retrain = unsteady
        (folder / "job.yaml").write_text(text)
        state = flow(str(folder / "job.yaml"), return_state=True)
        print(json.dumps([name, state.name, calls.count(name)]))

    for view, rows in batch(0, 1000).items():
        rows.rename(columns=str).to_parquet(folder / f"{view}.parquet")
    in_place = "sources: {x: x.parquet, y: y.parquet}\ningest: {id: id}\nregistry: models\n"
    job = in_place + "corpus: corpus\nscores: scores.parquet\nretries: {count: 2, delay: 0}\n"
    job += "vectors: vectors.parquet\n"
    run("ingest", flows.ingest, job)
    run("bad input", flows.retrain, job, [mvdist.InputError("bad")])
    run("lasting fault", flows.retrain, job, [mvdist.ClusterError("gone")] * 3)
    run("passing faults", flows.retrain, job, [mvdist.ClusterError("gone"), TimeoutError()])
    run("nothing new", flows.train, job)
    run("transform", flows.transform, job)
    views = batch(0, 300)
    mvdist.ingest(folder / "labelled", views, views["x"][0].gt(0).map({True: "up", False: "down"}))
    classes = "corpus: labelled\nregistry: classes\nscores: classes.parquet\nmethod: CoTraining\n"
    run("classifier", flows.retrain, classes + "params: {estimator: GaussianNB}")
    run("classes", flows.transform, classes)
    worse = "method: KernelCCA\nparams: {n_components: 1, n_landmarks: 2, gamma: 1, scale: false}"
    run("worse", flows.retrain, job + worse)
    (folder / "mine.html").write_text("not a report")
    run("in place", flows.retrain, in_place.replace("models", "others") + "report: mine.html")
    for view, rows in batch(0, 30).items():
        rows.rename(columns=str).to_parquet(folder / f"{view}.parquet")
    small = in_place.replace("models", "small")
    mvdist.publish_model(mvdist.CCA().fit(mvdist.open_corpus(folder / "corpus")), folder / "small")
    run("too few rows", flows.retrain, small + "report: false")
    # Every kind of artifact is made through this method.
    SyncPrefectClient.create_artifact = fail
    run("no artifacts", flows.retrain, "corpus: corpus\nregistry: unseen\nreport: false")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
