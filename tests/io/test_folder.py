import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skcr import NetworkOfNetworks
from skcr.io import read_associations, read_network, write_network

GENES = ["NA", "007", "=SUM(A1)", "'=x", "#1", "#N/A", 'say "a"', "a\tb", "two\n#lines", "é", "-1"]
PAIRS = pd.DataFrame({"disease": ["D 1", "@2"], "gene": ["NA", "=SUM(A1)"], "weight": [1, 0.1]})


def awkward_network():
    """What tests/io/folder_v1 holds. Neither may ever change."""
    chain = [(a, b, 1 / (3 + i)) for i, (a, b) in enumerate(pairwise(GENES))]
    return NetworkOfNetworks(
        [("D 1", "@2", 0.1 + 0.2)],
        {
            "ppi": chain,
            "PPI": chain,
            "../brain/ppi": [("NA", "7157", 1e-300), ("alone", "alone", 1)],
            "con": [],
            "unused.tsv": [("x", "y", 1e12)],
        },
        {"D 1": ["ppi", "PPI", "con"], "@2": ["../brain/ppi"], "3": ["ppi"]},
        disease_info=pd.DataFrame({"disease": ["D 1", "3"], "name": ["=a, b; c", None]}),
        gene_info=pd.DataFrame(
            {
                "gene": ["NA", "#1"],
                "code": ["01", "2"],
                "entrez": [2**60 + 1, -5],
                "gaps": pd.array([1, None], dtype="Int64"),
                "pli": [np.nan, 1 / 3],
                "essential": [True, False],
            }
        ),
    )


def small_network(name="ppi"):
    return NetworkOfNetworks(None, {name: [("A", "B")]}, {"D": [name]})


def content(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def test_a_folder_of_the_first_format_opens_whole():
    folder = Path(__file__).parent / "folder_v1"
    assert read_network(folder) == awkward_network()
    assert read_associations(folder / "associations.tsv").equals(PAIRS)


@pytest.mark.parametrize("compress", [False, True])
def test_round_trip(tmp_path, compress):
    write_network(awkward_network(), tmp_path / "a/b", PAIRS, compress=compress)
    assert read_network(tmp_path / "a/b", n_jobs=2) == awkward_network()
    assert read_associations(tmp_path / "a/b/associations.tsv").equals(PAIRS)
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["b"]
    write_network(awkward_network(), tmp_path / "c", PAIRS, compress=compress)
    assert content(tmp_path / "c") == content(tmp_path / "a/b")


names = st.text("aA01.,;|#=-'\" \t\n\r/\\é", min_size=1, max_size=6).filter(str.strip)
edges = st.lists(st.tuples(names, names, st.floats(0, 1e300)), min_size=1, max_size=4)


@given(names, names, edges, st.lists(st.tuples(names, names | st.none()), max_size=3))
def test_round_trip_of_any_names(tmp_path_factory, disease, name, rows, about):
    info = pd.DataFrame(about, columns=["gene", "about"])
    network = NetworkOfNetworks(
        [(disease, "D", 1)],
        {name: rows},
        {disease: [name], "D": [name]},
        gene_info=info,
        disease_info=info[["gene"]],
    )
    folder = tmp_path_factory.mktemp("network")
    write_network(network, folder)
    assert read_network(folder) == network


def test_writing_again_replaces_the_network_and_nothing_else(tmp_path):
    write_network(awkward_network(), tmp_path, PAIRS)
    for name in ("notes.txt", "networks/mine.tsv"):
        (tmp_path / name).write_text("mine")
    write_network(small_network(), tmp_path, compress=True)
    assert read_network(tmp_path) == small_network()
    assert read_associations(tmp_path / "associations.tsv").equals(PAIRS)
    assert {path.name for path in (tmp_path / "networks").iterdir()} == {"mine.tsv", "ppi.tsv.gz"}
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["genes.csv", "networks/ppi.tsv", "disease_networks.xlsx"])
def test_a_file_that_skcr_did_not_write_is_replaced_only_on_request(tmp_path, name):
    (tmp_path / "networks").mkdir()
    (tmp_path / name).write_text("mine")
    before = content(tmp_path)
    with pytest.raises(FileExistsError, match=f"{name}.*overwrite=True"):
        write_network(small_network(), tmp_path)
    assert content(tmp_path) == before
    write_network(small_network(), tmp_path, overwrite=True)
    assert read_network(tmp_path) == small_network()


def test_an_interruption_at_any_step_changes_nothing(tmp_path, monkeypatch):
    write_network(small_network("old"), tmp_path)
    before, replace = content(tmp_path), Path.replace
    for step in range(100):
        calls = iter(range(1000))

        def failing(source, target, step=step, calls=calls):
            if next(calls) == step:
                raise KeyboardInterrupt
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", failing)
        try:
            write_network(small_network("new"), tmp_path)
            break
        except KeyboardInterrupt:
            assert content(tmp_path) == before
    assert step > 8
    assert read_network(tmp_path) == small_network("new")


def test_a_manifest_cannot_point_outside_its_folder(tmp_path):
    write_network(small_network(), tmp_path / "net")
    (tmp_path / "other.tsv").write_text("A\tB\n")
    manifest = json.loads((tmp_path / "net/skcr.json").read_text())
    manifest |= {"files": [*manifest["files"], "../other.tsv"], "networks": {"ppi": "../../other"}}
    (tmp_path / "net/skcr.json").write_text(json.dumps(manifest))
    with pytest.raises(FileNotFoundError):
        read_network(tmp_path / "net")
    write_network(small_network(), tmp_path / "net")
    assert (tmp_path / "other.tsv").exists()


@pytest.fixture
def by_hand(tmp_path):
    (tmp_path / "networks").mkdir()
    (tmp_path / "networks/ppi.sif").write_text("A pp B\n")
    (tmp_path / "networks/co.csv").write_text("B;C;0,5\n")
    (tmp_path / "disease_similarity.csv").write_text(",1,2\n1,1,.5\n2,.5,1\n")
    (tmp_path / "disease_networks.csv").write_text(
        "Tissues\nRole,Disease,Network\nAuxiliary,1,co\nCentre,1.0,ppi\ncenter,2,co\n"
    )
    (tmp_path / "genes.tsv").write_text("name\tGene\nfirst\tA\n")
    return tmp_path


def test_a_folder_made_by_hand(by_hand):
    assert read_network(by_hand) == NetworkOfNetworks(
        [(1, 2, 0.5)],
        {"ppi": [("A", "B")], "co": [("B", "C", 0.5)]},
        {1: ["ppi", "co"], 2: ["co"]},
        gene_info=pd.DataFrame({"gene": ["A"], "name": ["first"]}),
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("disease_networks.csv", "disease,network,role\n1,co,aux\n", "one center network: 1 has 0"),
        ("disease_networks.csv", "disease,network,role\n1,co,main\n", "center or auxiliary"),
        ("disease_networks.csv", "disease,network\n1,co\n", "column named role"),
        ("disease_networks.csv", "disease,network,role\n1,PPI,center\n", "no PPI.tsv.*co, ppi"),
        ("networks/co.tsv", "A\tB\n", "co.csv and co.tsv"),
        ("networks/co.csv", "A,B,-0.9\n", r"co.csv has negative weights"),
        ("skcr.json", '{"format": 2}', "newer skcr"),
        ("skcr.json", "[1", "damaged"),
    ],
)
def test_a_faulty_folder_names_the_cause(by_hand, name, text, message):
    (by_hand / name).write_text(text)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_network(by_hand)


def test_the_reference_folder_equals_a_plain_reading(shared, tmp_path):
    folder = shutil.copytree(shared / "reference/ranking", tmp_path / "copy")
    network = read_network(folder)
    stars = pd.read_table(folder / "disease_networks.tsv").groupby("disease").network.agg(list)
    assert network == NetworkOfNetworks(
        pd.read_table(folder / "disease_similarity.tsv"),
        {path.stem: pd.read_table(path) for path in (folder / "networks").iterdir()},
        stars.to_dict(),
    )
