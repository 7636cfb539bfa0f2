import json
import struct
import zlib

import numpy as np
import pytest
import zarr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import mvdist
from mvdist import InputError, MvdistWarning
from mvdist.cli.corpus_commands import ingest as ingest_command
from mvdist.data.block import concatenate

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (6, 9, 3), np.uint8)
GREY = RGB[..., 1]


def save(path, pixels=GREY, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def rows_of(corpus):
    parts = corpus.split(list(corpus.views), 100)
    return concatenate([block for part in parts for block in part.read({})])


def read(source, **options):
    return rows_of(mvdist.open_files({"x": source}, **options))


def plane(source):
    corpus = mvdist.open_files({"x": source})
    return rows_of(corpus).values["x"].reshape(corpus.views["x"].shape)


@pytest.fixture
def photos(tmp_path):
    for index, name in enumerate(["cat/2.png", "cat/10.PNG", "dog/_DSC1.tif", "dog/a b.bmp"]):
        save(tmp_path / "photos" / name, RGB + index)
    return tmp_path / "photos"


def test_the_command_ingests_a_folder(photos, tmp_path):
    for junk in (".DS_Store", "cat/Thumbs.db", "dog/desktop.ini", "__MACOSX/cat/._2.png"):
        (photos / junk).parent.mkdir(parents=True, exist_ok=True)
        (photos / junk).write_bytes(b"\0junk")
    arguments = [str(tmp_path / "corpus"), f"r={photos}#red", f"b={photos}#Blue", "--json"]
    for outcome in ("added", "unchanged"):
        result = CliRunner().invoke(ingest_command, arguments, catch_exceptions=False)
        assert json.loads(result.stdout)[outcome] == 4
    corpus = mvdist.open_corpus(tmp_path / "corpus")
    assert (corpus.views["b"].shape, corpus.views["b"].dtype) == ((6, 9), "uint8")
    rows = rows_of(corpus)
    assert list(rows.ids) == ["cat/2.png", "cat/10.PNG", "dog/_DSC1.tif", "dog/a b.bmp"]
    assert list(rows.labels) == ["cat", "cat", "dog", "dog"]
    assert_array_equal(rows.values["b"][3], (RGB[..., 2] + 3).ravel())
    with pytest.raises(InputError, match="made by #green, but it was first made by #red"):
        mvdist.ingest(corpus.path, {"r": f"{photos}#green"})


def test_a_model_reads_folders_and_single_files_with_its_own_steps(photos, tmp_path):
    steps = {"a": "", "b": "#blur"}
    files = mvdist.open_files({view: f"{photos}{step}" for view, step in steps.items()})
    mvdist.CCANet(2, patch_size=3).fit(files).save(tmp_path / "model")
    model, copy = mvdist.load_model(tmp_path / "model"), save(tmp_path / "new.png", RGB + 3)
    one = mvdist.open_files({"a": f"{copy}#gray", "b": f"{copy}#blur:1.0"})
    assert (model.transform(one) != model.transform(files)[[3]]).nnz == 0
    with pytest.raises(InputError, match="first made by #grey#blur:1"):
        model.predict(mvdist.open_files({"a": copy, "b": copy}))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    upright = np.kron([[0, 80, 160], [240, 40, 120]], np.ones((8, 8))).astype(np.uint8)
    exif = Image.Exif()
    exif[274] = 6
    file = save(tmp_path / f"a.{suffix}", np.rot90(upright), exif=exif, lossless=True, quality=100)
    assert_allclose(plane(file), upright, atol=1)


def test_other_modes_read_like_the_plain_file(tmp_path):
    deep, colour = GREY.astype(np.uint16) * 257, Image.fromarray(RGB)
    for name, image in {
        "grey.png": GREY,
        "palette.png": colour.quantize(256),
        "palette.gif": colour.quantize(256),
        "opaque.png": colour.convert("RGBA"),
        "cmyk.tif": colour.convert("CMYK"),
        "deep.png": deep,
        "deep.pgm": deep,
        "deep.tif": deep.astype(">u2"),
        "float.tif": GREY.astype(np.float32),
    }.items():
        assert_array_equal(plane(f"{save(tmp_path / name, image)}#green"), GREY, name)
    assert_array_equal(read(f"{tmp_path}#green").values["x"], np.tile(GREY.ravel(), (9, 1)))
    assert_array_equal(plane(save(tmp_path / "bits.png", GREY > 99)), 255 * (GREY > 99))
    flat = Image.new("RGB", (8, 8), (200, 90, 30)).convert("CMYK")
    assert_allclose(plane(f"{save(tmp_path / 'cmyk.jpg', flat)}#green"), 90, atol=2)


def test_transparent_pixels_are_white(tmp_path):
    ink = np.dstack([np.zeros_like(RGB), GREY])
    assert_array_equal(plane(save(tmp_path / "ink.png", ink)), 255 - GREY)
    keyed = save(tmp_path / "keyed.png", GREY, transparency=int(GREY[0, 0]))
    assert_array_equal(plane(keyed), np.where(GREY[0, 0] == GREY, 255, GREY))


def test_derived_views(tmp_path):
    file, values = save(tmp_path / "a.png", RGB), GREY.astype(float)
    assert_allclose(plane(file), RGB @ [0.299, 0.587, 0.114], atol=0.51)
    assert_allclose(plane(f"{file}#green#blur:2"), ndimage.gaussian_filter(values, 2), rtol=1e-5)
    edges = np.hypot(ndimage.sobel(values, 0), ndimage.sobel(values, 1)) / 32**0.5
    assert_allclose(plane(f"{file}#green#gradient"), edges, rtol=1e-5)
    ramp = 10 * np.add.outer(np.arange(12), np.arange(11)) + 20
    stripes = save(tmp_path / "b.png", (ramp + 9 * (-1) ** np.arange(11)).astype(np.uint8))
    assert_allclose(plane(f"{stripes}#wavelet")[3:-3, 3:-3], ramp[3:-3, 3:-3], atol=1e-3)
    patterns, inner = plane(f"{file}#green#lbp")[1:-1, 1:-1], GREY[1:-1, 1:-1]
    assert_array_equal(patterns & 1, GREY[1:-1, 2:] >= inner)
    assert_array_equal(patterns >> 2 & 1, GREY[:-2, 1:-1] >= inner)
    assert plane(f"{file}#5x3").shape == (3, 5)
    assert_array_equal(plane(f"{file}#9x6#green"), GREY)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("gradiant", "did you mean 'gradient'"),
        ("red#blue", "two planes"),
        ("blur:-1", "above 0"),
        ("blur:nan", "above 0"),
        ("0x5", "from 1 to"),
        ("9999x9999", "1,048,576"),
        ("blur#4x4", "resized first"),
    ],
)
def test_wrong_steps_are_named(photos, steps, message):
    with pytest.raises(InputError, match=message):
        read(f"{photos}#{steps}")


def test_mixed_sizes_and_unreadable_files_are_named(photos, tmp_path):
    save(photos / "cat/0.png", GREY.T)
    with pytest.raises(InputError, match=r"4 of them.*'cat/0.png \(6x9\)'.*FOLDER#9x6"):
        mvdist.ingest(tmp_path / "corpus", {"x": photos})
    assert len(read(f"{photos}#9x6")) == 5
    (photos / "cat/0.png").write_bytes((photos / "cat/2.png").read_bytes()[:99])
    with pytest.raises(InputError, match=r"1 of the 5 images.*'cat/0.png' \(.*truncated"):
        mvdist.ingest(tmp_path / "corpus", {"x": photos})
    (photos / "cat/0.png").write_bytes(b"")
    (photos / "dog/phone.HEIC").write_text("<html>")
    save(photos / "dog/pages.tif", save_all=True, append_images=[Image.fromarray(RGB)])
    with pytest.raises(InputError, match=r"3 of the 7 .*0.png.*pages.tif' \(it has several.*HEIC"):
        mvdist.ingest(tmp_path / "corpus", {"x": photos})
    assert not (tmp_path / "corpus").exists()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("side", "steps", "limit"),
    [(1025, "", "1,048,576"), *((side, "#8x8", "64,000,000") for side in (8001, 10**4, 10**5))],
)
def test_too_many_pixels_are_refused_from_the_header(photos, monkeypatch, side, steps, limit):
    data = (photos / "cat/2.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    forged = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    (photos / "dog/z.png").write_bytes(forged)
    monkeypatch.delattr("PIL.ImageFile.ImageFile.load")
    with pytest.raises(InputError, match=f"1 of the 5 .*'dog/z.png'.*limit of {limit} pixels"):
        read(f"{photos}{steps}")


def test_where_labels_come_from(photos, tmp_path):
    save(photos / "loose.png")
    (photos / "README.txt").write_text("Pets")
    with pytest.warns(MvdistWarning, match="not images: 'README.txt'"):
        assert list(read(photos).labels) == ["cat", "cat", "dog", "dog", None]
    (photos / "README.txt").unlink()
    assert read(photos / "cat").labels is None
    assert list(read(f"{photos}/*/*.bmp").labels) == ["dog"]
    (tmp_path / "kinds.csv").write_text("file,kind\ndog/a b.bmp,pug\ncat/2.png,manx\n")
    listed = read(photos, id="file", label=f"{tmp_path}/kinds.csv#kind")
    assert list(listed.labels) == ["manx", None, None, "pug", None]
    for name in ("train/7/a.png", "test/3/e\u0301.png"):
        save(tmp_path / "nested" / name)
    with pytest.raises(InputError, match="--label 1 if it is '3'"):
        read(tmp_path / "nested")
    nested = read(tmp_path / "nested", label=1, group=0)
    assert (list(nested.labels), list(nested.groups)) == ([3, 7], ["test", "train"])
    assert nested.ids[0] == "test/3/\xe9.png"


def test_a_linked_class_folder_is_read(photos, tmp_path):
    (photos / "fox").symlink_to(save(tmp_path / "elsewhere/a.png").parent)
    assert read(photos).ids[-1] == "fox/a.png"


def test_two_folders_pair_by_path_or_position(photos, tmp_path):
    for name in ("cat/2", "cat/10", "dog/_DSC1", "dog/a b"):
        save(tmp_path / "masks" / f"{name}.gif")
    views = {"photo": photos, "mask": tmp_path / "masks"}
    with pytest.raises(InputError, match="no id in common"):
        mvdist.ingest(tmp_path / "corpus", views)
    assert mvdist.ingest(tmp_path / "corpus", views, by_position=True).count_rows(*views) == 4


def test_a_growing_folder_keeps_its_shape_through_every_change(photos, tmp_path):
    path, views = tmp_path / "corpus", {"x": f"{photos}#blur"}
    spec = mvdist.ingest_new_files(path, views).corpus.views["x"]
    save(photos / "dog/new.png")
    assert mvdist.ingest_new_files(path, views).added == 1
    mvdist.delete(path, ["cat/2.png"])
    corpus = mvdist.compact(path, grace=0).corpus
    assert mvdist.open_corpus(path).views["x"] == spec
    assert_array_equal(rows_of(corpus).values["x"], read(views["x"]).values["x"][1:])
    with pytest.raises(InputError, match="images of 6x9 pixels, expected 9x6"):
        mvdist.ingest(path, {"x": np.zeros((2, 9, 6))})


def test_array_files_hold_stacks(tmp_path):
    stack = RNG.normal(size=(5, 3, 4))
    np.save(tmp_path / "a.npy", stack)
    np.savez(tmp_path / "a.npz", images=stack, y=np.arange(5))
    zarr.create_array(tmp_path / "a.zarr", data=stack, chunks=(2, 2, 4))
    for name in ("a.npy", "a.npz#images", "a.zarr"):
        corpus = mvdist.open_files({"x": f"{tmp_path}/{name}"})
        assert corpus.views["x"].shape == (3, 4)
        assert_array_equal(rows_of(corpus).values["x"], stack.reshape(5, 12))
    np.save(tmp_path / "b.npy", stack.swapaxes(1, 2))
    with pytest.raises(InputError, match=r"b.npy.* images of 3x4 pixels, expected 4x3"):
        read(f"{tmp_path}/*.npy")


def test_a_method_of_tables_takes_a_corpus_of_images_as_pixels(tmp_path):
    stacks = list(RNG.normal(size=(2, 40, 2, 3)))
    tables = [stack.reshape(40, 6) for stack in stacks]
    model = mvdist.CCA().fit(mvdist.ingest(tmp_path, stacks))
    assert_allclose(model.transform(stacks), mvdist.CCA().fit_transform(tables))
    assert_allclose(model.transform(tables), model.transform(stacks))
    with pytest.raises(InputError, match="For images, use CCANet"):
        mvdist.CCA().fit(stacks)


def test_a_picture_does_not_turn_a_folder_of_tables_into_images(tmp_path):
    (tmp_path / "a.csv").write_text("p,q\n1.5,2\n3,4\n")
    for name in "abc":
        save(tmp_path / f"_plots/{name}.png")
    assert read(tmp_path).values["x"].shape == (2, 2)
