"""A method of another package saves, loads and runs by name, or the user is told why not."""

import json
import os
import re
import subprocess
import sys
from dataclasses import InitVar, dataclass

import pytest

import mvdist
from mvdist import InputError, MvdistWarning, extend
from mvdist.model import catalogue
from tests.support.paths import ROOT
from tests.support.retraining import batch

# The development guide's method, known only by its entry point, and one with a map of its own.
(EXAMPLE,) = re.findall(
    r"^```python\n(.*?)^```", (ROOT / "docs/development.md").read_text("utf-8"), re.M | re.S
)
SOURCE = (
    EXAMPLE.replace("@mvdist.register\n", "")
    + """
from dataclasses import replace


@mvdist.storable("mylab.squash")
@dataclass(frozen=True)
class Squash:
    width: int

    def __call__(self, rows):
        return np.tanh(rows)


class SquashedPLS(SignPLS):
    def _fit(self, passes, n_components):
        fit = super()._fit(passes, n_components)
        maps = {v: extend.Chain((*m.steps, Squash(m.width))) for v, m in fit.maps.items()}
        return replace(fit, maps=maps)
"""
)
VIEWS = batch(0, 100)


def install(folder, package, source, **entry_points):
    """Lay a package out as an installer does, with its metadata."""
    metadata = folder / f"{package}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entry_points.items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[mvdist.methods]", *lines]))
    (folder / f"{package}.py").write_text(source, "utf-8")


@pytest.fixture
def python(tmp_path):
    """Runs Python in a process of its own, in which `mylab` is installed."""
    install(tmp_path / "site", "mylab", SOURCE, SquashedPLS="mylab:SquashedPLS")
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": path, "PREFECT_HOME": str(tmp_path / "prefect")}
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment,
            text=True,
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages for this process, which forgets them and any registration afterwards."""
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(catalogue, "_REGISTERED", {})
    catalogue._entry_points.cache_clear()
    yield tmp_path / "site"
    catalogue._entry_points.cache_clear()
    for package in ("lab_one", "lab_two"):
        sys.modules.pop(package, None)


@pytest.mark.slow
def test_it_is_fitted_by_the_command_and_loads_only_where_it_is_installed(python, tmp_path):
    mvdist.ingest(tmp_path / "corpus", batch(0))
    python("-m", "mvdist", "fit", "corpus", "--method", "SquashedPLS", "-k", "1", "--out", "model")
    script = """
import mvdist, numpy
model = mvdist.load_model("model")
print(type(model).__module__, model.transform({"x": numpy.full((1, 8), 1e3)})["x"].item() ** 2)
"""
    assert python("-c", script).split() == ["mylab", "1.0"]
    with pytest.raises(InputError, match="SquashedPLS is defined in 'mylab'; install that package"):
        mvdist.load_model(tmp_path / "model")


@pytest.mark.slow
def test_a_job_file_retrains_it_from_the_new_rows(python, tmp_path):
    job = "corpus: corpus\nregistry: models\nmethod: SquashedPLS\nparams: {n_components: 1}\n"
    (tmp_path / "job.yaml").write_text(job + "cluster: {workers: 1}\n")
    mvdist.ingest(tmp_path / "corpus", batch(0, 1000))
    script = "import mvdist as m; m.retrain(m.make_estimator('SquashedPLS', {'n_components': 1}), "
    python("-c", script + "'corpus', 'models')")
    mvdist.ingest(tmp_path / "corpus", batch(1000, 200))
    assert json.loads(python("-m", "mvdist", "run", "job.yaml", "--json"))["version"] == 2
    version = mvdist.list_models(tmp_path / "models")[-1]
    assert (version["method"], version["incremental"]) == ("SquashedPLS", True)
    assert 0 < version["n_rows_read"] <= 200


def test_a_method_is_refused_at_save_until_it_is_registered(site, tmp_path):
    class LabCCA(mvdist.RidgeCCA):
        pass

    model = LabCCA(1).fit(VIEWS)
    for attempt in (
        lambda: model.save(tmp_path / "model"),
        lambda: mvdist.publish_model(model, tmp_path / "model"),
        lambda: mvdist.retrain(model, VIEWS, tmp_path / "model"),
    ):
        with pytest.raises(InputError, match=r"LabCCA cannot be saved.*@mvdist\.register"):
            attempt()
        assert not (tmp_path / "model").exists()
    assert mvdist.register(mvdist.register(LabCCA)) is LabCCA
    model.save(tmp_path / "model")
    assert type(mvdist.load_model(tmp_path / "model")) is LabCCA


@dataclass
class Undeclared:
    value: int


@mvdist.storable("tests.needs_more")
@dataclass
class NeedsMore:
    not_stored: InitVar[int]


@dataclass(frozen=True, kw_only=True, eq=False)
class LabEmbedding(extend.Embedding):
    pass


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fit: fit.with_details(part=Undeclared(1)), r"Undeclared .* mvdist\.storable"),
        (lambda fit: fit.with_details(part=NeedsMore(1)), "its part_ could not be loaded"),
        (lambda fit: LabEmbedding(**vars(fit)), "fitted_type = LabEmbedding"),
    ],
)
def test_a_model_that_would_not_load_is_not_written(site, tmp_path, change, message):
    @mvdist.register
    class LabCCA(mvdist.RidgeCCA):
        def _fit(self, passes, settings):
            return change(super()._fit(passes, settings))

    with pytest.raises(InputError, match=message):
        LabCCA(1).fit(VIEWS).save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_only_estimators_with_a_free_name_can_be_registered(site, tmp_path):
    def defined(name, module):
        return type(name, (mvdist.RidgeCCA,), {"__module__": module})

    mvdist.register(defined("LabCCA", "lab_one"))
    for name, holder in (("LabCCA", "lab_one"), ("CCA", "mvdist")):
        message = f"lab_two.{name} and {holder}.* have the same name"
        with pytest.raises(InputError, match=message):
            mvdist.register(defined(name, "lab_two"))
        with pytest.raises(InputError, match=message):
            defined(name, "lab_two")(1).fit(VIEWS).save(tmp_path / "model")
    for other in (dict, mvdist.CCA(), extend.SharedSpace):
        with pytest.raises(InputError, match="must be a subclass of an mvdist estimator"):
            mvdist.register(other)


def test_faulty_entry_points_are_named_and_harm_no_other_method(site):
    source = "import mvdist\nclass Twin(mvdist.CCA): pass\nclass Sound(mvdist.CCA): pass\n"
    faulty = {"Gone": "lab_gone:Gone", "Alias": "lab_one:Sound", "Module": "lab_one:mvdist"}
    install(site, "lab_one", source, Twin="lab_one:Twin", Sound="lab_one:Sound", **faulty)
    install(site, "lab_two", source, Twin="lab_two:Twin", GCCA="lab_two:Sound")
    for name, message in {
        "Twin": r"lab_\w+\.Twin and lab_\w+\.Twin have the same name",
        "Gone": "'lab_gone:Gone' cannot be imported",
        "Alias": "must have its class's name, Sound",
        "Module": "must be a subclass",
        "Suond": "did you mean 'Sound'",
    }.items():
        with pytest.raises(InputError, match=message):
            mvdist.make_estimator(name)
    assert type(mvdist.make_estimator("Sound")).__module__ == "lab_one"
    with pytest.warns(MvdistWarning, match="lab_two:Sound needs another name"):
        assert type(mvdist.make_estimator("GCCA")) is mvdist.GCCA


def test_a_later_method_of_mvdist_does_not_take_over_a_saved_model(site, tmp_path, monkeypatch):
    method = mvdist.register(type("Later", (mvdist.RidgeCCA,), {"__module__": "lab_one"}))
    method(1).fit(VIEWS).save(tmp_path / "model")
    monkeypatch.setitem(catalogue.BUILT_IN, "Later", "mvdist.methods.later")
    with pytest.raises(InputError, match="a Later of 'lab_one', and this mvdist has another"):
        mvdist.load_model(tmp_path / "model")
