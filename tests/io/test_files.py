import csv
import json
import os

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest

from skcr import CRstarRanker, NetworkOfNetworks
from skcr._files import atomic_path
from skcr.io import read_table, write_cytoscape, write_table

TEXT = ["=1+1", "+a", "-a", "@a", "'=a", "a;=b", "#N/A", "MARCH1", "007", "-1", "it's"]
TABLE = pd.DataFrame({"=gene": TEXT, "score": [-0.1, np.nan, np.inf, *range(8)]})


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.CSV.gz", "a.tsv.bz2", "a.txt.xz", "a.xlsx"])
def test_a_written_table_reads_back(tmp_path, name):
    write_table(TABLE, tmp_path / name)
    assert read_table(tmp_path / name, numbers=True).equals(TABLE)
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("separator", [",", ";"])
def test_no_text_cell_starts_a_formula(tmp_path, separator):
    write_table(TABLE[["=gene"]], tmp_path / "a.csv")
    rows = csv.reader((tmp_path / "a.csv").read_text().splitlines(), delimiter=separator)
    assert [cell for row in rows for cell in row if cell[0] in "=+-@"] == ["-1"]


def test_a_workbook_has_text_cells_and_number_cells(tmp_path):
    write_table(TABLE, tmp_path / "a.xlsx")
    genes, scores = openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns
    assert [(c.value, c.data_type) for c in genes] == [(text, "s") for text in ["=gene", *TEXT]]
    assert [cell.value for cell in scores[:3]] == ["score", -0.1, None]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


@pytest.mark.skipif(os.name == "nt", reason="links and modes")
def test_a_link_and_its_file_mode_survive(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_table(TABLE, tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").stat().st_size > 0
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"), [("no/a.tsv", "no folder"), (".", "is a folder"), ("a.xls", "Use .tsv")]
)
def test_a_bad_destination(tmp_path, name, message):
    with pytest.raises((OSError, ValueError), match=message):
        write_table(TABLE, tmp_path / name)


def test_cytoscape(tmp_path):
    odd = '<b>&"'
    network = NetworkOfNetworks(
        None,
        {"ppi": [("A", odd, 5), ("A", "C", 1), ("C", "far", 0.1)], "co": [("A", odd, 0.5)]},
        {"D": ["ppi", "co"]},
        gene_info=pd.DataFrame({"gene": ["A", "C"], "name": ["known one", "the third"]}),
    )
    ranker = CRstarRanker(network).fit(pd.DataFrame({"disease": ["D"], "gene": ["A"]}))
    shortlist = ranker.rank("D", top=2)
    write_cytoscape(ranker, "D", tmp_path / "a.graphml", shortlist)
    write_cytoscape(ranker, "D", tmp_path / "a.cyjs", shortlist)
    graph = nx.read_graphml(tmp_path / "a.graphml")
    assert dict(graph.nodes(data="role")) == {"A": "known", odd: "candidate", "C": "candidate"}
    assert (graph.nodes[odd]["rank"], graph.nodes[odd]["score"]) == (1, shortlist.score[0])
    assert graph.nodes["C"]["gene_name"] == "the third"
    edges = {(*sorted((a, b)), d["network"], d["weight"]) for a, b, d in graph.edges(data=True)}
    assert edges == {(odd, "A", "ppi", 5), (odd, "A", "co", 0.5), ("A", "C", "ppi", 1)}
    elements = json.loads((tmp_path / "a.cyjs").read_text())["elements"]
    assert {n["data"].pop("id"): n["data"] for n in elements["nodes"]} == dict(graph.nodes(True))
    assert len(elements["edges"]) == 3


def test_labels_in_the_index_are_written(tmp_path):
    path, ages = tmp_path / "ages.csv", pd.Series([71, 64], pd.Index([5, 9], name="id"), name="age")
    for table, text in [
        (ages, "id,age\n5,71\n9,64\n"),
        (ages.to_frame().set_axis(["a", "b"]), "index,age\na,71\nb,64\n"),
        (ages.reset_index().set_index("id", drop=False), "id,age\n5,71\n9,64\n"),
        (ages.reset_index()[1:], "id,age\n9,64\n"),
    ]:
        write_table(table, path)
        assert path.read_text() == text
