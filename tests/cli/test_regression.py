from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcr import BoostedTensorRegressor
from skcr.datasets import make_tensor_regression
from skcr.tensor import run_study

DATA = make_tensor_regression(60, (5, 5), rank=1, n_active=2, symmetric=True, random_state=0)
PEOPLE = pd.DataFrame(
    {
        "participant_id": [f"s{i}" for i in range(60)],
        "Age": DATA.y,
        "site": np.arange(60) % 6,
        "sex": ["F", "M"] * 30,
        "diagnosis": np.where(DATA.y > np.median(DATA.y), "case", "control"),
        "iq": ["n/a", *range(59)],
        "typo": ["1O0", *range(59)],
        "clinic": ["nyu", *["NYU", "UCLA", "Yale"] * 19, "NYU", "NYU"],
    }
)
FILES = "regress fa --participants people.csv --cv 2"


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "fa").mkdir()
    for name, matrix in zip(PEOPLE.participant_id, DATA.X, strict=True):
        np.save(tmp_path / f"fa/{name}.npy", matrix)
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    np.savez(tmp_path / "all.npz", X=DATA.X, y=DATA.y, site=PEOPLE.site)


def test_every_input_gives_the_library_s_scores(skcr):
    model = BoostedTensorRegressor(random_state=0)
    expected = run_study(model, DATA.X, DATA.y, groups=PEOPLE.site, cv=2, baselines=["elastic net"])
    np.savez("named.npz", X=DATA.X, subject=PEOPLE.participant_id.tolist())
    PEOPLE[::-1].to_csv("reversed.csv", index=False)
    for line in (
        f"{FILES} --target age",
        "regress all.npz --cv 2",
        "regress named.npz --cv 2 --participants reversed.csv --target Age",
    ):
        table = skcr(f"{line} --groups site --baselines elastic-net").table
        assert table.model.tolist() == expected.scores.model.tolist()
        assert_allclose(table.value, expected.scores.value)


def test_every_output(skcr):
    Path("regions.txt").write_text("<b>\n=B\nC\nD\nE\n")
    Path("fa/s1.npy").unlink()
    result = skcr(
        "regress one=fa 'two=fa/*.npy' --participants people.csv --target Age --cv 2 "
        "--covariates sex iq --factors site --drop-missing --regions regions.txt --transform max "
        "--single --max-rank 2 --resamples 2 --permutations 2 --baselines covariates --out s.csv "
        "--predictions p.csv --edge-table e.xlsx --region-table r.csv --pathway-table w.csv "
        "--unmatched u.csv --report a.html"
    )
    assert result[:2] == (0, ""), result.err
    assert "p_value" in pd.read_csv("s.csv")
    assert pd.read_csv("p.csv")["sample"].tolist() == PEOPLE.participant_id[2:].tolist()
    assert set(pd.read_csv("u.csv").participant) == {"s0", "s1"}
    edges = pd.read_excel("e.xlsx")
    assert {*edges.region_a, *edges.region_b} <= {"<b>", "=B", "C", "D", "E"}
    assert {*edges.iloc[:, 2]} <= {"one", "two"}
    assert edges.frequency.between(0, 1).all()
    assert len(pd.read_csv("r.csv")) > 0 < len(pd.read_csv("w.csv"))
    assert "--drop-missing" in Path("a.html").read_text()


def test_a_text_target_is_classified(skcr):
    table = skcr(f"{FILES} --target diagnosis --baselines none --predictions p.tsv").table
    assert table.query("metric == 'roc_auc'").value.item() > 0.7
    chances = pd.read_table("p.tsv")[["P(case)", "P(control)"]]
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-6)


def test_an_infinite_diagonal_and_a_subject_with_gaps(skcr, refused):
    line = f"{FILES} --target Age --baselines none"
    X = np.where(np.eye(5, dtype=bool), 0, DATA.X)
    np.savez("rest.npz", X=X[1:], y=DATA.y[1:])
    expected = skcr("regress rest.npz --cv 2 --baselines none").table
    X[0, 1, 2] = np.nan
    np.save("fa/s0.npy", X[0])
    assert "without NaN or infinity (s0)" in refused(line)
    for name, matrix in zip(PEOPLE.participant_id, X, strict=True):
        np.save(f"fa/{name}.npy", matrix + np.diag([np.inf] * 5))
    result = skcr(f"{line} --drop-missing")
    assert "diagonal" in result.err
    assert_allclose(result.table.value, expected.value)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (FILES, "--target COLUMN"),
        (f"{FILES} --target height", "no column 'height', only Age, site"),
        (f"{FILES} --target iq", "1 subjects lack iq (s0)"),
        (f"{FILES} --target typo", "'1O0'"),
        (f"{FILES} --target Age --covariates age", "cannot be a covariate"),
        (f"{FILES} --target Age --id-column Age", "with --id-column"),
        (f"{FILES} --target Age --out people.csv", "is an input"),
        (f"{FILES} --target Age --out fa/s3.npy", "is an input"),
        (f"{FILES} --target Age --report study.pdf", "must end in .html"),
        (f"{FILES} --target Age --groups clinic", "'nyu', 'NYU'"),
        (f"{FILES} --target clinic", "'nyu', 'NYU'"),
        (f"{FILES} --target Age --classify", "too many for classes"),
        (f"{FILES} --target Age --resamples 5", "--edge-table"),
        ("regress fa/s1.npy fa/s2.npy", "pattern in quotes"),
        ("regress all.npz --participants people.csv", "never matched by their order"),
        ("regress all.npz --variable Z", "It holds X, y, site"),
        ("regress all.npz --groups site --cv 7", "7"),
        ("regress none.npz", "no file none.npz"),
    ],
)
def test_mistakes(refused, line, text):
    assert text in refused(line)


@pytest.mark.parametrize("spelling", ["1 {:03}", "1,{:03}", "{}%"])
def test_formatted_numbers_do_not_become_classes(refused, spelling):
    cells = [spelling.format(i % 3) for i in range(len(PEOPLE))]
    PEOPLE.assign(volume=cells).to_csv("people.csv", index=False)
    assert "not only plain ones" in refused(f"{FILES} --target volume")
