import pytest

from mvdist import InputError, open_files
from mvdist_flows.job import read_job
from tests.support.assertions import contents

SMALLEST = "corpus: corpus.zarr\nregistry: models\n"


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "job.yaml").write_text("corpus: ../c.zarr\nregistry: s3://bucket/models\nparams:")
    job = read_job(tmp_path / "job.yaml")
    assert (job.corpus, job.registry) == (str(tmp_path.parent / "c.zarr"), "s3://bucket/models")


def test_sources_and_files_of_labels_are_relative_too(tmp_path):
    sources = "sources: {a: 'in/*.npz#x'}\ningest: {label: 'diet.csv#diet', group: cage.no}"
    (tmp_path / "job.yaml").write_text(SMALLEST + sources)
    job = read_job(tmp_path / "job.yaml")
    assert job.sources == {"a": f"{tmp_path}/in/*.npz#x"}
    assert (job.ingest.label, job.ingest.group) == (f"{tmp_path}/diet.csv#diet", "cage.no")


def test_a_layout_and_codes_can_be_given_for_one_view(tmp_path):
    (tmp_path / "a.csv").write_text("gene,s1,s2,s3\ng1,1,2,n.d.\ng2,4,-999,6\n")
    ingest = "ingest: {items: {a: columns}, na: [-999, n.d.], missing: absent}"
    (tmp_path / "job.yaml").write_text(f"{SMALLEST}sources: {{a: a.csv}}\n{ingest}")
    job = read_job(tmp_path / "job.yaml")
    corpus = open_files(job.sources, **job.ingest.model_dump(exclude={"replace"}))
    assert contents(corpus)["a"].to_dict("index") == {"s1": {"g1": 1, "g2": 4}}


def test_an_error_repeats_no_secret(tmp_path):
    for text in ("registry: sftp://me:word@host/r", "cluster: {options: {token: word}}"):
        (tmp_path / "job.yaml").write_text(SMALLEST + text)
        with pytest.raises(InputError) as caught:
            read_job(tmp_path / "job.yaml")
        assert "word" not in str(caught.value).removeprefix(f"job file {tmp_path}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_reads_as_editors_save_it(tmp_path, encoding):
    text = f"# café\n{SMALLEST}params:\n  shrinkage: 1e-3\n"
    (tmp_path / "job.yaml").write_text(text, encoding, newline="\r\n")
    assert read_job(tmp_path / "job.yaml").params == {"shrinkage": 0.001}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALLEST + "metod: CCA", "unknown key 'metod'; did you mean 'method'"),
        (
            SMALLEST + "cluster: {worker: 2}",
            "cluster: unknown key 'worker'; did you mean 'workers'",
        ),
        (SMALLEST + "cluster: {workers: 0}", "cluster.workers: .* greater than 0"),
        (SMALLEST + "cluster: {workers: 1, scheduler: a}", "not both"),
        (SMALLEST + "method: KernalCCA", "did you mean 'KernelCCA'"),
        (SMALLEST + "params: {n_component: 2}", "did you mean 'n_components'"),
        (SMALLEST + "corpus: other", "line 3 .* duplicate key"),
        (SMALLEST + "params: {a: ", "line 3 is not valid YAML"),
        (
            SMALLEST + "gate: {hold_out: 0.2}",
            "gate: unknown key 'hold_out'; did you mean 'holdout'",
        ),
        (SMALLEST + "gate: {holdout: 10}", "gate.holdout: .* less than or equal to 0.5"),
        (SMALLEST + "retries: {delay: soon}", "retries.delay: expected a duration"),
        (SMALLEST + "cluster: {clas: a.B}", "did you mean 'class'"),
        (SMALLEST + "cluster: {class: dask_jobque.SLURMCluster}", "cannot import the cluster"),
        (SMALLEST + "cluster: {class: subprocess.Popen}", "is not a Dask cluster class"),
        (SMALLEST + "cluster: {options: {cores: 2}}", "arguments of a class"),
        (SMALLEST + "cluster: {scheduler: a, tls: {ca_file: a, cert: b, key: c}}", "with tls://"),
        (SMALLEST + "ingest: {id: item}", "how to read the sources"),
        (SMALLEST + "sources: {a: b}\ningest: {ids: item}", "did you mean 'id'"),
        (SMALLEST + "scores: out.csv", "must end in .parquet or .zarr"),
        (SMALLEST + "vectors: out.zarr", "vectors must end in .parquet"),
        (SMALLEST + "vectors: out.parquet\nmethod: MKL", "has no vectors"),
        (SMALLEST + "report: out.pdf", "report: expected a path that ends in .html"),
        ("registry: r", "'corpus' is required"),
        ("corpus: c", "'registry' is required"),
        ("", "expected keys and values"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_job(tmp_path / "job.yaml")
