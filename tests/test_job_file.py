import pytest

from mvdist import InputError
from mvdist_flows.job import read_job

SMALLEST = "corpus: corpus.zarr\nregistry: models\n"


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "job.yaml").write_text("corpus: ../c.zarr\nregistry: s3://bucket/models\nparams:")
    job = read_job(tmp_path / "job.yaml")
    assert (job.corpus, job.registry) == (str(tmp_path.parent / "c.zarr"), "s3://bucket/models")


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
        ("corpus: c", "'registry' is required"),
        ("", "expected keys and values"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_job(tmp_path / "job.yaml")
