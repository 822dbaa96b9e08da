import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from skcr import NetworkOfNetworks
from skcr.io import _fetch, fetch_paper_network, read_associations, read_mat, read_network

NAME = "P_G_NoSN_PPICenter.mat"
EXPECTED = NetworkOfNetworks(
    [(100, 200, 0.5)],
    {"network1": [(7, 5, 2), (9, 9, 0)], "network2": [(5, 6, 1)]},
    {100: ["network1"], 200: ["network1", "network2"]},
)


def cell(*items):
    array = np.empty((len(items), 1), dtype=object)
    for i, item in enumerate(items):
        array[i, 0] = item
    return array


def save(path, **changes):
    first = sparse.csc_matrix([[0, 2.0, 0], [2, 0, 0], [0, 0, 0]])
    ids = np.array([[7.0], [5], [9]])
    variables = {
        "PhenotypeSimNet": np.array([[1, 0.5], [0.5, 1]]),
        "PhenotypeID": np.array([[100.0], [200]]),
        "TSGeneNets": cell(cell(first), cell(first, 1 - np.eye(2))),
        "TSGeneNetsID": cell(cell(ids), cell(ids, cell("5", "6"))),
        "Seeds": cell(cell(np.empty((0, 0))), cell(np.array([5]), np.array([5, 6]))),
    } | changes
    savemat(path, {name: value for name, value in variables.items() if value is not None})
    return path


def test_the_layout(tmp_path):
    network, pairs = read_mat(save(tmp_path / NAME))
    assert network == EXPECTED
    assert pairs.to_dict("list") == {"disease": ["200", "200"], "gene": ["5", "6"]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Seeds": None}, "lacks Seeds"),
        ({"Seeds": cell(1)}, "one cell per disease"),
        ({"PhenotypeID": np.array([1, 1])}, "repeated labels"),
        ({"PhenotypeSimNet": "text"}, "matrix of real numbers"),
        ({"TSGeneNetsID": cell(cell(1), cell(1, 2))}, "disease 100 .* but 1 labels"),
    ],
)
def test_another_layout_is_refused(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        read_mat(save(tmp_path / NAME, **changes))


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    data = save(tmp_path / NAME).read_bytes()
    for size in range(0, len(data) - 8, 37):
        (tmp_path / NAME).write_bytes(data[:size])
        with pytest.raises(ValueError, match=NAME):
            read_mat(tmp_path / NAME)


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [
        ([9, 32], [0, 32]),  # the type of a matrix's numbers
        ([6, 8, 6], [6, 8, 0x806]),  # a flag that promises an imaginary part
        ([5, 16, 0, 1, 2, 2], [5, 16, 0, 10**6, 2, 0]),  # where a sparse matrix's columns start
    ],
)
def test_damage_that_crashes_scipy_is_refused(tmp_path, sound, damaged):
    data = save(tmp_path / NAME).read_bytes()
    (tmp_path / NAME).write_bytes(data.replace(*(np.int32(x).tobytes() for x in (sound, damaged))))
    with pytest.raises(ValueError, match="damaged"):
        read_mat(tmp_path / NAME)


def test_the_reference_file_equals_the_reference_folder(shared):
    folder = shared / "reference/ranking"
    (ours, pairs), theirs = read_mat(folder / "network.mat"), read_network(folder)

    def stars(network):
        text = {name: graph.edges().to_csv() for name, graph in network.networks.items()}
        return {
            d: (text[c], sorted(map(text.get, rest)))
            for d, (c, *rest) in network.disease_networks.items()
        }

    assert stars(ours) == stars(theirs)
    assert len(ours.networks) == len(theirs.networks)
    assert ours.similarity.edges().equals(theirs.similarity.edges())
    assert pairs.equals(read_associations(folder / "associations.tsv"))


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Fetch from a server on this machine, which serves tmp_path."""
    data = save(tmp_path / NAME).read_bytes()
    blob = hashlib.sha1(f"blob {len(data)}\0".encode() + data).hexdigest()
    monkeypatch.setitem(_fetch._BLOBS, "PPICenter", blob)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield partial(fetch_paper_network, data_home=tmp_path / "cache", base_url=url)
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_cache_is_mended(fetch, tmp_path):
    assert fetch()[0] == EXPECTED
    (tmp_path / "cache" / NAME).write_bytes(b"damaged")
    assert fetch()[0] == EXPECTED
    (tmp_path / NAME).unlink()
    assert fetch()[0] == EXPECTED


def test_a_wrong_or_missing_download_is_not_kept(fetch, tmp_path):
    (tmp_path / NAME).write_bytes(b"<html>Please log in</html>")
    with pytest.raises(OSError, match="wrong hash"):
        fetch()
    (tmp_path / NAME).unlink()
    with pytest.raises(OSError, match=r"404.*Save it as"):
        fetch()
    assert not (tmp_path / "cache").exists()


def test_the_hash_is_the_one_that_git_uses():
    assert _fetch._blob_hash(b"") == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
