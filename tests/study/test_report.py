import base64
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LinearRegression

from skcr import BoostedTensorClassifier, BoostedTensorRegressor, CRstarRanker
from skcr.datasets import make_disease_genes, make_tensor_regression
from skcr.model_selection import compare_rankers
from skcr.report import write_ranking_report, write_study_report
from skcr.tensor import run_study
from tests.study.text import AWKWARD, texts_in

pytest.importorskip("matplotlib")
DATA = make_tensor_regression(90, (6, 6), rank=1, symmetric=True, random_state=0)
TAGS = (
    "html head meta title style body h1 h2 p div table thead tbody tr th td figure img figcaption"
)


class Page(HTMLParser):
    """A report's text and its figures' text. Any other markup or source fails the test."""

    def __init__(self, path):
        super().__init__()
        self.texts, self.figures = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        assert tag in TAGS.split()
        if tag == "img":
            kind, data = dict(attrs)["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.figures.append(texts_in(base64.b64decode(data)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.filterwarnings("error")
def test_a_study_report_holds_its_results_and_text_stays_text(tmp_path):
    labels, script = [*AWKWARD[:5], "海馬"], AWKWARD[2]
    study = run_study(
        BoostedTensorRegressor(max_rank=1, cv=2),
        DATA.X,
        pd.Series(DATA.y, name=script),
        covariates=pd.DataFrame({script: AWKWARD[:3] * 30}),
        groups=[*AWKWARD[:5], "bell\a"] * 15,
        cv=2,
        n_permutations=1,
    )
    options = {"labels": labels, "resamples": study.fold_models, "inputs": {script: script}}
    write_study_report(tmp_path / "a.html", study, title=f"</title>{script}", **options)
    page = Page(tmp_path / "a.html")
    assert len(page.figures) == 5 and set(labels) <= page.figures[2]
    assert set(study.summary().to_numpy().ravel()) - {""} <= set(page.texts)
    assert {f"</title>{script}", script, "max_rank", "frequency"} <= set(page.texts)
    assert f"scikit-learn {sklearn.__version__}" in " ".join(page.texts)


def test_each_class_gets_a_section(tmp_path):
    y = np.array(AWKWARD)[DATA.X[:, 0, 1:4].argmax(axis=1)]
    study = run_study(BoostedTensorClassifier(penalty=9), DATA.X, y, cv=2, baselines=["mean"])
    write_study_report(tmp_path / "a.html", study)
    headings = [text for text in Page(tmp_path / "a.html").texts if "against the rest" in text]
    assert len(headings) == 3 and AWKWARD[2] in headings[1]


def test_a_ranking_report(tmp_path):
    data = make_disease_genes(8, 150, random_state=0)
    rankers = {
        name: CRstarRanker(data.network, c=c)
        for name, c in zip(AWKWARD, [0.3, 0.5, 0.77], strict=False)
    }
    comparison = compare_rankers(rankers, data.pairs, n_resamples=50)
    write_ranking_report(tmp_path / "a.html", comparison, rankers=rankers)
    page = Page(tmp_path / "a.html")
    assert len(page.figures) == 2 and all(set(rankers) <= texts for texts in page.figures)
    assert {"0.77", f"{comparison.summary['value'][0]:.3f}", *rankers} <= set(page.texts)
    write_ranking_report(tmp_path / "a.html", comparison.ranks[AWKWARD[0]])
    assert len(Page(tmp_path / "a.html").figures) == 1


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    study = run_study(LinearRegression(), DATA.signal[:, None], DATA.y, baselines=())
    (tmp_path / "a.html").write_text("old")

    def full_disk(path, text, **options):
        path.write_bytes(text[:100].encode())
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_study_report(tmp_path / "a.html", study)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
