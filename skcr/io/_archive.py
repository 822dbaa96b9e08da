"""All subjects in one NPZ file, for the command line. In Python, `numpy.load` does this job."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skcr._checks import examples
from skcr._columns import find_column
from skcr._files import PathLike
from skcr._labels import as_labels
from skcr.io._source import check_file
from skcr.io._subjects import ID_NAMES, name_regions, read_participants, report_unmatched


def read_archive(
    path: PathLike,
    participants: PathLike | None,
    *,
    id_column: str | None,
    regions: PathLike | None,
    variable: str | None,
) -> Bunch:
    """Return what `read_subjects` does. Each vector with a value per subject is a variable."""
    path, variable = Path(path).expanduser(), variable or "X"
    check_file(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive}
    except MemoryError:
        raise
    except Exception as error:  # from zipfile, zlib or NumPy's parser
        raise ValueError(f"{path} is not a sound NPZ file of numbers and text ({error}).") from None
    X = arrays.get(variable)
    if X is None or X.ndim < 2 or X.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} has no array {variable} of numbers with a row per subject. It holds "
            f"{examples(arrays, 12)}. Name one with variable=."
        )
    names = arrays.pop("regions", None) if regions is None else regions
    vectors = {name: values for name, values in arrays.items() if values.shape == X.shape[:1]}
    table = pd.DataFrame(
        {name: v.astype(str) if v.dtype.kind == "S" else v for name, v in vectors.items()},
        index=range(len(X)),
    )
    own = id_column if id_column in table else None
    if own is None and (at := find_column(table.columns, ID_NAMES)) is not None:
        own = table.columns[at]
    unmatched: list[tuple[str | None, str | None, str]] = []
    if own is not None:
        table.index = pd.Index(as_labels(table.pop(own), f"{own} in {path}"), name=own)
    if participants is not None:
        if own is None:
            raise ValueError(
                f"{path} has no array of identifiers, such as participant_id, by which to join "
                f"{participants}. Add one: rows are never matched by their order."
            )
        people = read_participants(participants, id_column)
        listed = table.index.isin(people.index)
        if not listed.any():
            raise ValueError(
                f"No subject of {path} ({examples(table.index)}) is in {participants} "
                f"({examples(people.index)}). Choose their column with id_column=."
            )
        unmatched += [(i, str(path), "not among the participants") for i in table.index[~listed]]
        unmatched += [(i, None, f"not in {path}") for i in people.index.difference(table.index)]
        X, table = X[listed], table[listed].drop(columns=people.columns, errors="ignore")
        table = pd.concat(
            [table.reset_index(), people.loc[table.index].reset_index(drop=True)], axis=1
        ).set_index(own)
    return Bunch(
        X=X,
        participants=table,
        regions=None if names is None else name_regions(X, None, names)[1],
        modalities=None,
        files=[path],
        unmatched=report_unmatched(unmatched, len(X)),
    )
