import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from skcr.io import read_subjects

X = np.random.default_rng(0).random((3, 4, 4))
REGIONS = ["Left Amygdala", "B", "C", "D"]


def write(folder, names, values=X):
    for name, matrix in zip(names, values, strict=False):
        path = folder / name
        path.parent.mkdir(exist_ok=True, parents=True)
        if path.suffix == ".npy":
            np.save(path, matrix)
        elif path.suffix == ".mat":
            savemat(path, {"n": 4, "connectivity": sparse.csc_matrix(matrix)})
        else:
            np.savetxt(path, matrix, delimiter="," if path.suffix == ".csv" else " ")
    return folder


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["1.csv", "10.npy", "2.mat"], [1, 10, 2]),
        (
            ["sub-01_run-2.txt", "sub-010_run-1.txt", "sub-02_run-2.txt"],
            ["sub-01", "sub-010", "02"],
        ),
        (["Pitt_0050003_cc200.csv", "NYU_0000200_cc200.csv", "NYU_07_cc200.csv"], [50003, 200, 7]),
        (
            ["002_S_1_fa.npy", "002_S_1_b_fa.npy", "003_S_1_fa.npy"],
            ["002_S_1", "002_S_1_b", "003_S_1"],
        ),
        (["subject1.npy", "subject12.npy", "subject2.npy"], [1, 12, 2]),
        (["01.npy", "1.npy", "NA.npy"], ["01", "1", "NA"]),
    ],
)
def test_files_are_joined_by_identifier_and_not_by_order(tmp_path, names, ids):
    people = pd.DataFrame({"age": [10, 11, 12], "Subject ID": ids}).iloc[[2, 0, 1]]
    people.to_csv(write(tmp_path, names) / "participants.csv", index=False)
    data = read_subjects(tmp_path, tmp_path / "participants.csv")
    assert_array_equal(data.X, X[[2, 0, 1]])
    assert data.participants.age.tolist() == [12, 10, 11]
    assert data.participants.index.tolist() == people["Subject ID"].astype(str).tolist()
    assert data.unmatched.empty


def test_modalities_are_stacked_and_the_unmatched_are_listed(tmp_path):
    write(tmp_path, ["a/fa.npy", "b/fa.npy", "stranger/fa.npy"], X.astype(np.float32))
    write(tmp_path, ["a/n.npy", "b/n.npy", "c/n.npy"], 2 * X.astype(np.float32))
    sources = {"fa": tmp_path / "*/fa.npy", "count": tmp_path / "*/n.npy"}
    with pytest.warns(UserWarning, match=r"c \(no file in.*stranger"):
        data = read_subjects(sources, pd.DataFrame({"id": [*"cba"]}))
    assert data.X.dtype == np.float32
    assert_array_equal(data.X, np.stack([X, 2 * X], axis=-1)[[1, 0]].astype(np.float32))
    assert data.modalities == ["fa", "count"]
    assert data.unmatched.reason.str[:7].tolist() == ["no file", "not amo"]


def test_labelled_matrices_are_aligned_by_their_labels(tmp_path):
    values = X.copy()
    values[:, range(4), range(4)] = np.inf  # Fisher's z of a correlation of 1
    for i, (rows, columns) in enumerate(
        [([0, 1, 2, 3], [3, 2, 1, 0]), ([2, 0, 1, 3], [1, 0, 2, 3])]
    ):
        pd.DataFrame(values[i], REGIONS, REGIONS).iloc[rows, columns].to_csv(tmp_path / f"s{i}.csv")
    people = pd.DataFrame({"id": ["s0", "s1"]})
    data = read_subjects(tmp_path, people)
    assert data.regions == REGIONS
    assert_array_equal(data.X, values[:2])
    assert_array_equal(
        read_subjects(tmp_path, people, regions=REGIONS[::-1]).X, values[:2, ::-1, ::-1]
    )


@pytest.mark.parametrize(
    "text",
    [
        "Left Amygdala\nB\nC\nD\n",
        "Left Amygdala,B,C,D\n",
        "1\tLeft Amygdala\n2\tB\n3\tC\n4\tD\n",
        "index,Name,x\n1,Left Amygdala,0\n2,B,0\n3,C,0\n4,D,0\n",
    ],
)
def test_region_files(tmp_path, text):
    (write(tmp_path, ["a.npy"]) / "regions.txt").write_text(text)
    data = read_subjects(tmp_path, pd.DataFrame({"id": ["a"]}), regions=tmp_path / "regions.txt")
    assert data.regions == REGIONS


@pytest.mark.parametrize(
    ("names", "ids", "options", "message"),
    [
        (["a_fa.npy", "a_n.npy", "b_n.npy"], "ab", {}, "both belong to participant a"),
        (["a_b.npy", "c.npy"], "abc", {}, "any of the participants a, b"),
        (["a.npy"], "xy", {}, r"No file .*a.npy.*\(x, y\)"),
        (["a.npy"], "aa", {}, "repeats a"),
        (["a.npy"], "a", {"regions": ["L", "R"]}, "2 region names.*4 rows"),
        (["a.npy"], "a", {"id_column": "who"}, "no column 'who', only id"),
        (["a.mat"], "a", {"variable": "FA"}, "matrices: connectivity"),
        (["deep/a.npy"], "a", {}, "give a pattern"),
    ],
)
def test_errors(tmp_path, names, ids, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_subjects(write(tmp_path, names), pd.DataFrame({"id": list(ids)}), **options)


def test_unequal_shapes_name_both_files(tmp_path):
    write(tmp_path, ["a.npy", "b.npy"], [np.eye(4), np.eye(3)])
    with pytest.raises(ValueError, match=r"b.npy has shape \(3, 3\), but .*a.npy has \(4, 4\)"):
        read_subjects(tmp_path, pd.DataFrame({"id": [*"ab"]}))


def test_a_visit_or_site_number_is_not_a_participant(tmp_path):
    for i, name in enumerate(["sub-01_visit-3", "sub-05_visit-3", "sub-07_visit-1"]):
        np.save(tmp_path / f"{name}.npy", np.full((2, 2), i))
    with pytest.warns(UserWarning, match="sub-05"):
        data = read_subjects(tmp_path, pd.DataFrame({"id": [7, 3, 1]}))
    assert dict(zip(data.participants.index, data.X[:, 0, 0], strict=True)) == {"7": 2, "1": 0}
    for name in ["002_S_0295", "011_S_0413"]:
        np.save(tmp_path / f"{name}.npy", np.eye(2))
    with pytest.raises(ValueError, match="different parts of their names"):
        read_subjects(tmp_path / "*_S_*", pd.DataFrame({"id": [413, 2]}))


def test_a_participants_table_without_a_header_is_refused(tmp_path):
    np.save(tmp_path / "s1.npy", np.eye(2))
    (tmp_path / "people.csv").write_text("s1,control\ns2,patient\n")
    with pytest.raises(ValueError, match="could be a header or data"):
        read_subjects(tmp_path, tmp_path / "people.csv")
