"""Whatever the bytes, a reader gives a result or an error that names the file."""

import os
import random
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest

from skcr.io import (
    _bulk,
    _matrix,
    read_associations,
    read_edges,
    read_matrix,
    read_subjects,
    read_table,
)
from tests.io.test_tables import SAME

ROUNDS = int(os.environ.get("SKCR_FUZZ_ROUNDS", 150))
SEEDS = [
    *SAME.values(),
    "disease,gene,weight\nD,A,1\nE,B,2\n",
    "set\tabout\tA\tB\nother\t\tC\n",
    ",A,B,C\nA,1,.5,0\nB,.5,1,0\nC,0,0,1\n",
    "a,b\n" + "10,2\n" * 31,
    "1 2 3\n4 5 6\n7 8 9\n",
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


@pytest.mark.parametrize(
    "reader", [read_edges, read_associations, read_matrix, partial(read_table, numbers=True)]
)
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


@pytest.mark.parametrize("name", ["s1.xlsx", "s1.csv.gz", "s1.csv.zip", "s1.csv.xz", "s1.npy"])
def test_a_damaged_file_is_read_or_named(name, tmp_path):
    path, table, rng = tmp_path / name, pd.DataFrame(np.eye(4)), random.Random(0)
    {".npy": partial(np.save, arr=table), ".xlsx": table.to_excel}.get(path.suffix, table.to_csv)(
        path
    )
    sound, people = path.read_bytes(), pd.DataFrame({"id": ["s1"]})
    for _ in range(ROUNDS // 10):
        data = bytearray(sound[: rng.choice([len(sound)] * 3 + [rng.randrange(1, len(sound))])])
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        assert outcome(lambda _: pd.Series(read_subjects(tmp_path, people).X.ravel()), path)
