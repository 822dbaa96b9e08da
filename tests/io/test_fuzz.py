"""Whatever the bytes, a reader gives a result or an error that names the file."""

import os
import random
import shutil
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from skcr.io import (
    _bulk,
    _matrix,
    read_associations,
    read_edges,
    read_mat,
    read_matrix,
    read_network,
    read_subjects,
    read_table,
)
from skcr.io._archive import read_archive
from skcr.io._frames import read_labels
from skcr.io._subjects import read_participants
from tests.io import test_mat
from tests.io.test_tables import SAME

ROUNDS = int(os.environ.get("SKCR_FUZZ_ROUNDS", 150))
SEEDS = [
    *SAME.values(),
    "disease,gene,weight\nD,A,1\nE,B,2\n",
    "set\tabout\tA\tB\nother\t\tC\n",
    ",A,B,C\nA,1,.5,0\nB,.5,1,0\nC,0,0,1\n",
    "a,b\n" + "10,2\n" * 31,
    "1 2 3\n4 5 6\n7 8 9\n",
    '"";"a";"b"\n"A";1,5;NA\n"B";;2\n"C";3;\n',
    "id,age,site\ns1,71,NA\ns2,,x\ns3,64.5,y\n",
]
PIECES = [*",;\t |\n\r\"'#.-0\0é\ufeff\u00a0\x0b\x1c", "", "\n\n", '""', "NA", "1e999", "A" * 300]


def mutate(rng, text):
    for _ in range(rng.randrange(1, 6)):
        at = rng.randrange(len(text) + 1)
        piece = rng.choice([*PIECES, text[rng.randrange(len(text) + 1) :][:30]])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 5, 50]) :]
    return text


def outcome(reader, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            return reader(path).to_csv()
        except ValueError as error:
            assert path.name in str(error), (path.read_bytes(), error)
            return str(error)


READERS = {
    "edges": read_edges,
    "associations": read_associations,
    "matrix": read_matrix,
    "table": partial(read_table, numbers=True),
    "table without a header": partial(read_table, header=False),
    "participants": partial(read_participants, id_column=None),
    "labels": lambda path: pd.Series(read_labels(path, ["gene"])),
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_the_fast_and_the_careful_paths_agree_on_any_text(reader, tmp_path, monkeypatch):
    rng = random.Random(ROUNDS)
    for _ in range(ROUNDS):
        path = tmp_path / rng.choice(["table.txt"] * 8 + ["table.sif", "table.gmt"])
        path.write_bytes(mutate(rng, rng.choice(SEEDS)).encode())
        usual = outcome(reader, path)
        with monkeypatch.context() as patch:
            patch.setattr(_bulk, "_SMALL_BYTES", 1)
            patch.setattr(_bulk, "_BLOCK_BYTES", rng.choice([10, 1000]))
            patch.setattr(_matrix, "_read_clean", lambda *_: None)
            assert outcome(reader, path) == usual, path.read_bytes()


def damaged(path, rounds):
    """Overwrite a few bytes of a file, or cut it short, again and again."""
    sound, rng = path.read_bytes(), random.Random(0)
    for _ in range(rounds):
        data = bytearray(sound[: rng.choice([len(sound)] * 3 + [rng.randrange(1, len(sound))])])
        for _ in range(rng.randrange(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 8, 14, 255, rng.randrange(256)])
        path.write_bytes(data)
        yield path


WRITERS = {
    "s1.xlsx": pd.DataFrame.to_excel,
    **dict.fromkeys(["s1.csv.gz", "s1.csv.zip", "s1.csv.xz", "s1.csv.bz2"], pd.DataFrame.to_csv),
    "s1.npy": lambda table, path: np.save(path, table),
    "s1.mat": lambda table, path: savemat(path, {"x": table.to_numpy(), "about": {"a": "b"}}),
    "s1_zip.mat": lambda table, path: savemat(path, {"x": table.to_numpy()}, do_compression=True),
    "s1_old.mat": lambda table, path: savemat(path, {"x": table.to_numpy()}, format="4"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_subject_is_read_or_named(name, tmp_path):
    WRITERS[name](pd.DataFrame(np.eye(4)), tmp_path / name)
    people = pd.DataFrame({"id": ["s1"]})
    for path in damaged(tmp_path / name, ROUNDS // 10):
        assert outcome(lambda _: pd.Series(read_subjects(tmp_path, people).X.ravel()), path)


def test_a_damaged_mat_network_is_read_or_named(tmp_path):
    for path in damaged(test_mat.save(tmp_path / "network.mat"), 3 * ROUNDS):
        assert outcome(lambda path: read_mat(path)[1], path)


def test_a_damaged_archive_is_read_or_named(tmp_path):
    np.savez(tmp_path / "all.npz", X=np.ones((3, 2, 2)), y=[1, 2, 3], id=[*"abc"], regions=[*"LR"])
    read = partial(read_archive, participants=None, id_column=None, regions=None, variable=None)
    for path in damaged(tmp_path / "all.npz", ROUNDS // 3):
        assert outcome(lambda path: read(path).participants, path)


def test_a_damaged_folder_is_read_or_refused(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("folder_v1"), tmp_path / "network")
    paths, rng = sorted([*folder.rglob("*.tsv"), folder / "skcr.json"]), random.Random(0)
    for path in rng.choices(paths, k=ROUNDS // 3):
        sound = path.read_bytes()
        path.write_bytes(mutate(rng, sound.decode()).encode())
        with warnings.catch_warnings(action="ignore"):
            try:
                assert len(read_network(folder, n_jobs=1).genes)
            except (ValueError, FileNotFoundError) as error:
                assert str(error).endswith(".")  # a sentence of skcr's own
        path.write_bytes(sound)
