import sys
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcr import CRstarRanker, NetworkOfNetworks, io
from skcr.datasets import make_disease_genes
from skcr.metrics import summarize_ranks
from skcr.model_selection import held_out_ranks

DATA = make_disease_genes(8, 120, 2, random_state=0)
DISEASE = DATA.pairs.disease[0]


@pytest.fixture(autouse=True)
def _folder(tmp_path):
    io.write_network(DATA.network, tmp_path / "net", DATA.pairs)


def test_rank_prints_the_library_s_table(skcr):
    table = skcr(f"rank net --disease {DISEASE} --top 7 --beta 2 --candidates novel").table
    ranker = CRstarRanker(DATA.network, beta=2, candidates="novel").fit(DATA.pairs)
    expected = ranker.rank(DISEASE, top=7)
    assert list(table) == list(expected)
    assert table.gene.tolist() == expected.gene.tolist()
    assert_allclose(table.score, expected.score)
    parts = skcr(f"rank net --disease {DISEASE} --beta 2 --explain {table.gene[0]}").table
    assert_allclose(parts.contribution.sum(), table.score[0], rtol=1e-3)


def test_rank_s_other_outputs(skcr):
    genes = DATA.network.genes.difference(DATA.pairs.gene)[:3]
    Path("genes.csv").write_text("Symbol,note\n" + "".join(f"{gene},x\n" for gene in genes))
    result = skcr(
        f"rank net --disease {DISEASE} --candidates genes.csv --null-draws 20 --out a.xlsx "
        "--cytoscape a.graphml"
    )
    assert result[:2] == (0, "")
    table = pd.read_excel("a.xlsx")
    assert sorted(table.gene) == list(genes)
    assert table.p_value.between(0, 1).all()
    assert set(nx.read_graphml("a.graphml")) > set(genes)
    everyone = skcr("rank net --disease all --top 2").table
    assert everyone.disease.tolist() == DATA.network.diseases.repeat(2).tolist()


def test_a_terminal_gets_columns(skcr, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = skcr("check net").out.splitlines()
    assert lines[0].split() == list(DATA.network.summary())
    assert len(set(map(len, lines))) == 1


def test_evaluate_prints_the_library_s_figures(skcr):
    table = skcr("evaluate net --c 0.5 --ranks ranks.csv").table
    ranks = held_out_ranks(CRstarRanker(DATA.network, c=0.5), DATA.pairs)
    assert pd.read_csv("ranks.csv")["rank"].tolist() == ranks["rank"].tolist()
    assert dict(zip(table.metric, table.value, strict=True)) == pytest.approx(
        summarize_ranks(ranks).to_dict()
    )


def test_evaluate_compares_every_method(skcr):
    methods = " ".join(f"--method {name}" for name in ("degree", "CR", "wcrstar", "prince"))
    table = skcr(f"evaluate net {methods} --method propagation --cv 2 --report '<a>.html'").table
    assert table.ranker.unique().tolist() == ["degree", "CR", "WCRstar", "PRINCE", "propagation"]
    assert table.query("metric == 'auc50' and ranker == 'CR'").difference.item() > 0
    assert "&lt;a&gt;.html" in Path("<a>.html").read_text()


def test_check_points_out_what_would_weaken_a_ranking(skcr):
    networks = {"ppi": [("A", "B")], "entrez": [(1, 2)]}
    network = NetworkOfNetworks(None, networks, {"D": ["ppi", "entrez"], "E": ["ppi"]})
    io.write_network(network, "odd", [("D", "A"), ("D", "=cmd"), ("D", "1-Mar")])
    Path("odd/networks/forgotten.tsv").write_text("A\tB\n")
    result = skcr("check odd --unmatched lost.csv")
    assert result.table.network.tolist() == ["entrez", "ppi"]
    for text in ("uses: forgotten", "entrez (ppi)", "1 of 3 known", "similar disease: E", "dates"):
        assert text in result.err
    assert pd.read_csv("lost.csv").gene.tolist() == ["'=cmd", "1-Mar"]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("rank net", "required: --disease"),
        ("rank nowhere --disease D", "no folder nowhere"),
        ("rank net/networks --disease D", "no disease_networks.tsv"),
        (f"rank net --disease {DISEASE}x --out a.tsv", f"closest are {DISEASE}"),
        (f"rank net --disease {DISEASE} --top 0", "whole number from 1 or all"),
        (f"rank net --disease {DISEASE} --c 1", "c must be"),
        (f"rank net --disease {DISEASE} --gamma 1", "--gamma does not apply"),
        (f"rank net --disease {DISEASE} --candidates new", "all, novel or a file"),
        (f"rank net --disease {DISEASE} --explain X --cytoscape a.cyjs", "no gene 'X'"),
        (f"rank net --disease {DISEASE} --cytoscape a.png", ".graphml"),
        (f"rank net --disease {DISEASE} --out net/associations.tsv", "is an input"),
        ("evaluate net --ranks a.tsv --out no/a.tsv", "no folder no"),
        ("evaluate net --ranks a.tsv --out a.tsv", "another output"),
        ("evaluate net --cv 1000", "1000"),
        ("check net --associations net/skcr.json", "skcr.json"),
    ],
)
def test_mistakes(refused, line, text):
    assert text in refused(line)
