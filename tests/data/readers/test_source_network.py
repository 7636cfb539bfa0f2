"""A source that cannot be reached gives an error that is retried, and never other rows."""

import http.server
import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from PIL import Image
from scipy import io, sparse

from mvdist import InputError, open_files

pytest.importorskip("aiohttp")
anndata = pytest.importorskip("anndata")

X = np.arange(20.0).reshape(5, 4)
FRAME = pd.DataFrame(X, list("abcde"), list("pqrs"))


def write_10x(name):
    io.mmwrite(name, sparse.coo_array(X.T))
    Path("barcodes.tsv").write_text("\n".join(FRAME.index))
    Path("features.tsv").write_text("\n".join(FRAME.columns))


WRITERS = {
    "x.csv": FRAME.to_csv,
    "x.xlsx": FRAME.to_excel,
    "x.parquet": FRAME.to_parquet,
    "x.feather": FRAME.to_feather,
    "x.npz": lambda name: np.savez(name, X),
    "x.mat": lambda name: io.savemat(name, {"X": X}),
    "x.h5ad": lambda name: anndata.AnnData(FRAME).write_h5ad(name),
    "x.nc": lambda name: xr.DataArray(FRAME).to_netcdf(name, engine="h5netcdf"),
    "x.png": lambda name: Image.fromarray(X.astype("u1")).save(name),
    "matrix.mtx": write_10x,
}


class Handler(http.server.BaseHTTPRequestHandler):
    """It serves the working folder, but fails the requests whose numbers are in `failing`."""

    def do_GET(self):
        self.server.n_requests += 1
        fault = self.server.fault if self.server.n_requests in self.server.failing else None
        path = Path(self.path[1:])
        if fault == "busy" or not path.is_file():
            return self.send_error(503 if fault == "busy" else 404)
        data, span = path.read_bytes(), re.findall("[0-9]+", self.headers.get("Range", ""))
        data = data[int(span[0]) : int(span[1]) + 1] if span else data
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return self.command == "GET" and self.wfile.write(data[: len(data) // 2 if fault else None])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.n_requests, server.failing, server.fault = 0, (), None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def read(server, name):
    server.n_requests = 0
    corpus = open_files({"x": f"http://127.0.0.1:{server.server_port}/{name}"})
    return corpus.first_rows(len(corpus)), corpus.views


@pytest.mark.parametrize("fault", ["busy", "cut off"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_fault_at_any_request_is_not_the_fault_of_the_file(server, name, fault):
    WRITERS[name](name)
    (expected, views), n_requests, n_errors = read(server, name), server.n_requests, 0
    assert_allclose(sparse.csr_array(expected.values["x"]).toarray().ravel(), X.ravel())
    server.fault = fault
    for first in range(1, n_requests + 1):
        for server.failing in (range(first, first + 1), range(first, 10**6)):
            try:
                rows, found = read(server, name)
            except OSError as error:
                assert not isinstance(error, FileNotFoundError) and "127.0.0.1" in str(error)
                n_errors += 1
            else:
                assert (list(rows.ids), found) == (list(expected.ids), views)
                assert abs(rows.values["x"] - expected.values["x"]).max() == 0
    assert n_errors


def test_a_file_that_the_server_lacks_is_bad_input(server):
    with pytest.raises(InputError, match="no file or folder"):
        read(server, "x.csv")
