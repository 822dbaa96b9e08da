"""One tensor from a file per subject and modality, joined to a table of participants."""

import glob
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Bunch

from skcr._checks import examples, require_memory
from skcr._columns import find_column
from skcr._files import PathLike
from skcr._labels import as_labels
from skcr.io._frames import frame_from_table, read_labels, require_header, with_numbers
from skcr.io._matching import match_files
from skcr.io._matlab import as_matrix, load_variables
from skcr.io._matrix import read_matrix
from skcr.io._source import check_file, format_suffix
from skcr.io._table import Table

_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".npy", ".mat"}
ID_NAMES = ["participantid", "subjectid", "subid", "subject", "participant", "ptid", "rid", "id"]
_REGION_NAMES = ["region", "regionname", "roiname", "name", "label", "labels", "roi"]


def read_subjects(
    matrices: PathLike | Mapping[str, PathLike],
    participants: PathLike | pd.DataFrame,
    *,
    id_column: str | None = None,
    regions: PathLike | Sequence[str] | None = None,
    variable: str | None = None,
) -> Bunch:
    """Stack subjects' matrices into a tensor whose rows match a table of participants.

    A file belongs to the participant whose identifier stands in its name, as in
    ``sub-01_fa.csv``. Order plays no part. Participants without a file in every modality, and
    files without a participant, are left out with a warning.

    Parameters
    ----------
    matrices : path or dict of str to path
        A folder of CSV, TSV, text, Excel, NPY or MAT files, or a pattern such as
        ``"data/sub-*/fa.npy"``. A dict gives one for each modality, and adds a last axis.
    participants : path or DataFrame
        A row per participant.
    id_column : str, optional
        The column of identifiers. By default one with a usual name such as ``participant_id``,
        or else the first.
    regions : path or list of str, optional
        The regions' names, in the matrices' order: a name per line, or a table with a column
        called ``region``, ``name`` or ``label``. By default, the labels in the matrices' files.
    variable : str, optional
        The variable to take from MAT files that hold several matrices.

    Returns
    -------
    Bunch
        ``X``: (subjects, rows, columns[, modalities]), in float32 if every file is.
        ``participants``: the matching rows, in the table's order and indexed by identifier.
        ``regions`` and ``modalities``: lists of names, or None.
        ``files``: the paths that belong to a participant.
        ``unmatched``: a table of what was left out, with ``participant``, ``file`` and ``reason``.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> for subject in ("s1", "s2"):
    ...     np.save(f"{subject}_fa.npy", np.eye(3))
    >>> people = pd.DataFrame({"subject": ["s2", "s1"], "age": [71, 64]})
    >>> data = read_subjects("*_fa.npy", people)
    >>> data.X.shape, data.participants["age"].tolist()
    ((2, 3, 3), [71, 64])
    """
    table = read_participants(participants, id_column)
    sources = dict(matrices) if isinstance(matrices, Mapping) else {"": matrices}
    if not sources:
        raise ValueError("matrices is empty. Give a folder for each modality.")
    others = {Path(p).resolve() for p in (participants, regions) if isinstance(p, str | Path)}
    files, unmatched = [], list[tuple[Any, Any, str]]()
    for source in sources.values():
        paths = _list_files(source, others)
        found, strays = match_files(paths, table.index.tolist())
        if not found:
            raise ValueError(
                f"No file in {source} ({examples(path.name for path in paths)}) is named after a "
                f"participant ({examples(table.index)}). Choose their column with id_column=."
            )
        files.append(found)
        unmatched += [(i, None, f"no file in {source}") for i in table.index if i not in found]
        unmatched += [(None, str(path), "not among the participants") for path in strays]
    table = table[[all(subject in found for found in files) for subject in table.index]]
    if len(table) == 0:
        raise ValueError("No participant has a file in every modality. Check the files' names.")
    left_out = report_unmatched(unmatched, len(table))
    X, labels = _stack([[found[subject] for found in files] for subject in table.index], variable)
    if regions is not None:
        X, labels = name_regions(X, labels, regions)
    several = isinstance(matrices, Mapping)
    return Bunch(
        X=X if several else X[..., 0],
        participants=table,
        regions=labels,
        modalities=list(sources) if several else None,
        files=[path for found in files for path in found.values()],
        unmatched=left_out,
    )


def report_unmatched(rows: list[tuple[Any, Any, str]], n_kept: int) -> pd.DataFrame:
    """Warn of the participants and files that are left out, and return them as a table."""
    if rows:
        warnings.warn(
            f"{n_kept} participants have all their data. Left out, and listed in `unmatched`: "
            f"{examples(f'{who or path} ({why})' for who, path, why in rows)}.",
            stacklevel=3,
        )
    return pd.DataFrame(rows, columns=["participant", "file", "reason"])


def read_participants(source: PathLike | pd.DataFrame, id_column: str | None) -> pd.DataFrame:
    """Return the table of participants, indexed by their identifiers as text."""
    if isinstance(source, pd.DataFrame):
        table, what = source.copy(), "participants"
        if table.index.name not in (None, *table.columns):
            table = table.reset_index()
    else:
        file, what = Table(source), str(source)
        table = frame_from_table(file, [id_column] if id_column else [], strict=True)
        if id_column is None and find_column(table.columns, ID_NAMES) is None:
            require_header(
                file, "Add a header or, if that is one, choose a column with id_column=."
            )
    if id_column is None and table.shape[1]:
        id_column = table.columns[find_column(table.columns, ID_NAMES) or 0]
    if id_column not in table.columns:
        raise ValueError(f"{what} has no column {id_column!r}, only {examples(table.columns, 20)}.")
    if not isinstance(source, pd.DataFrame):
        table = with_numbers(table, [id_column])
    ids = as_labels(table.pop(id_column), f"Column {id_column!r} of {what}")
    table.index = pd.Index(ids, name=id_column)
    if table.index.has_duplicates:
        repeated = examples(pd.unique(ids[table.index.duplicated()]))
        raise ValueError(
            f"Column {id_column!r} of {what} repeats {repeated}. Give each scan a row and an "
            "identifier of its own, or choose another id_column."
        )
    return table


def _list_files(source: PathLike, others: set[Path]) -> list[Path]:
    folder = Path(source).expanduser()
    paths = (
        folder.iterdir() if folder.is_dir() else map(Path, glob.glob(str(folder), recursive=True))
    )
    found = [
        path
        for path in paths
        if not path.name.startswith((".", "~$"))
        and (format_suffix(path) in _SUFFIXES or not folder.is_dir())
        and path.is_file()
        and path.resolve() not in others
    ]
    if not found:
        raise FileNotFoundError(
            f"There are no CSV, TSV, text, Excel, NPY or MAT files in {source}. For files in "
            "subfolders, give a pattern such as 'data/*/matrix.csv'."
        )
    return sorted(found)


def _stack(paths: list[list[Path]], variable: str | None) -> tuple[np.ndarray, list[str] | None]:
    """Read ``paths[subject][modality]``, with labelled matrices put in the first one's order."""
    first, _ = _read(paths[0][0], variable)
    shape, job = (len(paths), *first.shape, len(paths[0])), "Stacking the subjects' matrices"
    X, axes, model = np.empty(0, dtype=np.float32), None, None
    for i, own in enumerate(paths):
        for j, path in enumerate(own):
            values, labels = _read(path, variable)
            if values.shape != first.shape:
                raise ValueError(
                    f"{path} has shape {values.shape}, but {paths[0][0]} has {first.shape}. Every "
                    "subject needs the same regions."
                )
            if labels is not None and axes is None:
                axes, model = labels, path
            if labels is not None and axes is not None and labels != axes:
                if not all(sorted(x) == sorted(set(y)) for x, y in zip(labels, axes, strict=True)):
                    odd = examples(sorted({*labels[0], *labels[1]} ^ {*axes[0], *axes[1]}))
                    raise ValueError(f"{path} and {model} name different regions ({odd}).")
                values = values[np.ix_(*map(_order, labels, axes))]
            dtype = np.result_type(X.dtype, values.dtype if values.dtype.itemsize < 8 else float)
            if X.shape != shape or X.dtype != dtype:
                require_memory(np.prod(shape, dtype=float) * dtype.itemsize, job, "Use fewer.")
                X = X.astype(dtype) if X.shape == shape else np.zeros(shape, dtype)
            X[i, ..., j] = values
    return X, None if axes is None else axes[0]


def _order(labels: list[str], wanted: list[str]) -> np.ndarray:
    return pd.Index(labels).get_indexer(wanted)


def _read(path: Path, variable: str | None) -> tuple[np.ndarray, list[list[str]] | None]:
    """Return one file's numbers and, if it has them, the labels of its rows and columns."""
    if path.suffix.lower() == ".npy":
        return load_array(path), None
    if path.suffix.lower() == ".mat":
        return _mat_array(path, variable), None
    frame = read_matrix(path)
    rows, columns = (None if isinstance(x, pd.RangeIndex) else x.tolist() for x in frame.axes)
    values = frame.to_numpy()
    if rows is None:
        return values, None
    if len(rows) == len(set(rows)) == values.shape[1] and set(rows) == set(columns or rows):
        return values[:, _order(columns or rows, rows)], [rows, rows]
    return values, [rows, columns or list(map(str, frame.columns))]


def load_array(path: Path) -> np.ndarray:
    """Map an NPY file of real numbers into memory."""
    check_file(path)
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways
        raise ValueError(f"{path} is not a sound NPY file of numbers ({error}).") from None
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds {values.dtype}, where real numbers are expected.")
    return values


def _mat_array(path: Path, variable: str | None) -> np.ndarray:
    content = load_variables(path)
    arrays = {k: v for k, v in content.items() if v.dtype.kind in "biuf" and min(v.shape) > 1}
    if variable is None and len(arrays) == 1:
        [variable] = arrays
    if variable not in arrays:
        raise ValueError(
            f"{path} holds the matrices: {examples(arrays) or 'none'}. Name one with variable=."
        )
    values = arrays[variable]
    require_memory(8.0 * values.shape[0] * values.shape[1], f"Reading {path}", "Check its shape.")
    return as_matrix(values, path).toarray() if sparse.issparse(values) else values


def name_regions(
    X: np.ndarray, own: list[str] | None, regions: Any
) -> tuple[np.ndarray, list[str]]:
    """Return the names in a file or a list, and ``X`` in their order if ``own`` holds the same."""
    in_file = isinstance(regions, str | os.PathLike)
    names = (
        read_labels(regions, _REGION_NAMES) if in_file else as_labels(regions, "regions").tolist()
    )
    if len(names) != X.shape[1]:
        raise ValueError(
            f"There are {len(names)} region names ({examples(names)}), but the matrices have "
            f"{X.shape[1]} rows. Give one name for each."
        )
    if own is not None and own != names and sorted(own) == sorted(set(names)):
        order = _order(own, names)  # the files' own labels say which row is which
        X = X[:, order[:, None], order] if X.shape[1] == X.shape[2] else X[:, order]
    return X, names
