import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skcr._labels import as_labels, spreadsheet_dates


@pytest.mark.parametrize(
    "values",
    [
        [7157, 1],
        [7157.0, "1"],
        ["7157.0", " 1 "],
        (b"7157", np.int8(1)),
        np.array([7157, 1], dtype=np.float32),
        np.array(["7157", "1.0"]),
        pd.Series([7157, 1], dtype="Int64"),
        pd.Series(["7157", "1"], dtype="string"),
        pd.Index([7157.0, 1.0]),
        pd.Categorical([7157, 1], categories=[5, 1, 9, 7157]),
        {7157: 0, 1: 0},
    ],
)
def test_every_spelling_of_a_number_is_one_label(values):
    labels = as_labels(values, "gene")
    assert labels.dtype == object
    assert labels.tolist() == ["7157", "1"]
    assert {type(label) for label in labels} == {str}


def test_text_is_kept():
    names = ["NA", "nan", "None", "007", "007.0", "1.10", "250.00", "1e3", "a b", "é"]
    assert as_labels(names, "gene").tolist() == names
    assert as_labels([*names, 1], "gene").tolist() == [*names, "1"]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", "  "])
@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_missing_values_name_their_rows(missing, container):
    with pytest.raises(ValueError, match=r"gene has no identifier in 2 .*: 1, 3\)"):
        as_labels(container(["A", missing, "B", missing]), "gene")


@pytest.mark.parametrize("values", ["TP53", 5, np.zeros((2, 2)), [["A"], ["B"]]])
def test_only_a_column_is_accepted(values):
    with pytest.raises(ValueError, match="gene must"):
        as_labels(values, "gene")


@given(st.lists(st.text("01.- a\n").filter(str.strip) | st.integers()))
def test_labels_are_stable_and_independent_of_their_neighbours(values):
    labels = as_labels(values, "gene").tolist()
    assert as_labels(labels, "gene").tolist() == labels
    assert [as_labels([value], "gene")[0] for value in values] == labels


def test_a_long_column_of_repeated_objects():
    values = np.tile(np.array(["A", "".join(["7", "1"]), "71", 71.0], dtype=object), 60_000)
    assert as_labels(values[::-1], "gene").tolist() == ["71", "71", "71", "A"] * 60_000


def test_accents_have_one_spelling():
    assert as_labels(["Sjo\u0308gren", "Sjögren"], "disease").tolist() == ["Sjögren"] * 2


def test_spreadsheet_dates():
    damaged = ["1-Mar", "02-sep", "Dec-01", "2-Sep-24", "3/1/2024", "2024-03-01"]
    assert spreadsheet_dates(["MARCH1", "SEPT2", "DEC1", "7157", *damaged, "1-Mar"]) == damaged
