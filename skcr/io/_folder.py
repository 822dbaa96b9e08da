"""Reading the network folder, skcr's stored format. docs/formats.md specifies it.

Every later release must open what this one writes: tests/io/folder_v1 is the proof.
"""

import json
import re
import unicodedata
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from skcr._checks import examples
from skcr._columns import DISEASE, GENE, find_column
from skcr._files import PathLike
from skcr._labels import as_labels
from skcr._parallel import thread_map
from skcr.io._edges import edge_columns
from skcr.io._frames import frame_from_table, require_header
from skcr.io._table import Table
from skcr.ranking.graph import Edges, edges_from_codes
from skcr.ranking.network import NetworkOfNetworks

FORMAT = 1
MANIFEST = "skcr.json"
STARS, SIMILARITY = "disease_networks", "disease_similarity"
_TABLE_FILE = re.compile(
    r"(?!~\$|\._)(.+?)\.(tsv|csv|txt|xlsx|sif|edgelist)(\.(gz|bz2|xz|zip))?", re.IGNORECASE
)
_ROLES = {"center": True, "centre": True, "auxiliary": False, "aux": False}
_NUMBER_TYPES: dict[str, Any] = {
    "float64": float,
    "int64": int,
    "Int64": int,
    "bool": ["False", "True"].index,
}


def read_network(folder: PathLike, *, n_jobs: int | None = -1) -> NetworkOfNetworks:
    """Read a network folder, whether `write_network` or a person made it.

    Parameters
    ----------
    folder : path
        It holds ``disease_networks.tsv``, ``disease_similarity.tsv``, a file for each network in
        ``networks/`` and, optionally, ``diseases.tsv`` and ``genes.tsv``. Each may instead be any
        table that `read_edges` takes. Read its ``associations.tsv`` with `read_associations`.
    n_jobs : int, default=-1
        The number of files to read at a time. -1 means one for each core.

    Returns
    -------
    NetworkOfNetworks

    Examples
    --------
    >>> from skcr import NetworkOfNetworks
    >>> from skcr.io import write_network
    >>> network = NetworkOfNetworks(None, {"ppi": [("APP", "PSEN1")]}, {"dementia": ["ppi"]})
    >>> write_network(network, "network")
    >>> read_network("network") == network
    True
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        problem = NotADirectoryError if folder.exists() else FileNotFoundError
        raise problem(f"There is no folder {folder}. Give the folder that holds {STARS}.tsv.")
    manifest = read_manifest(folder)
    stars = _read_stars(find_table(folder, STARS))
    files, stems = tables_in(folder / "networks"), manifest["networks"]
    names = {name for star in stars.values() for name in star} | set(stems)
    paths = {n: _only(files, folder / "networks", stems.get(n, n)) for n in sorted(names)}
    similarity = _read_graph(find_table(folder, SIMILARITY))
    with thread_map(n_jobs) as each:
        graphs = dict(zip(paths, each(_read_graph, paths.values()), strict=True))
    info = partial(_read_info, folder, manifest["types"])
    return NetworkOfNetworks(
        similarity,
        graphs,
        stars,
        disease_info=info("diseases", DISEASE),
        gene_info=info("genes", GENE),
    )


def network_files(folder: Path) -> list[Path]:
    """Return the files in a folder that could be part of its network or its associations."""
    own = [STARS, SIMILARITY, "diseases", "genes", "associations"]
    groups = [*map(tables_in(folder).get, own), *tables_in(folder / "networks").values()]
    return [folder / MANIFEST, *(path for paths in groups for path in paths or [])]


def find_table(folder: Path, stem: str) -> Path:
    """Return the folder's one table of that name, whatever its suffix."""
    return _only(tables_in(folder), folder, stem)


def tables_in(folder: Path) -> dict[str, list[Path]]:
    """Return the folder's tables by their names without suffixes."""
    tables: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        if match := _TABLE_FILE.fullmatch(path.name):
            tables.setdefault(unicodedata.normalize("NFC", match[1]), []).append(path)
    return tables


def _only(tables: dict[str, list[Path]], folder: Path, stem: str) -> Path:
    if stem not in tables:
        interrupted = next(folder.glob(".skcr-*/old"), None)
        raise FileNotFoundError(
            f"There is no {stem}.tsv in {folder}, whose tables are: {examples(tables) or 'none'}. "
            + (
                f"A write was cut short, and the files that it replaced are in {interrupted}."
                if interrupted
                else "Add it, or correct the name."
            )
        )
    if len(tables[stem]) > 1:
        both = " and ".join(path.name for path in tables[stem])
        raise ValueError(f"{folder} holds {both}. Remove all but the one to read.")
    return tables[stem][0]


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return what `write_network` noted. A folder made by hand needs no manifest."""
    path = folder / MANIFEST
    if not path.exists():
        return {"networks": {}, "types": {}, "files": []}
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] <= FORMAT:
            texts = [*manifest["networks"].values(), *manifest["files"]]
            kinds = {kind for types in manifest["types"].values() for kind in types.values()}
            if all(isinstance(text, str) for text in texts) and kinds <= set(_NUMBER_TYPES):
                return manifest
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(
            f"{path} is damaged. Restore it, or delete it if names are plain."
        ) from None
    raise ValueError(
        f"{folder} is in format {manifest['format']}, from a newer skcr. Upgrade skcr."
    )


def _read_graph(path: Path) -> Edges:
    labels, (a, b), weights = edge_columns(Table(path), n_jobs=1)
    return edges_from_codes(labels, a, b, weights, str(path))


def _read_stars(path: Path) -> dict[str, list[str]]:
    table = Table(path)
    frame = frame_from_table(table, ["disease", "network"])
    wanted = {"disease": DISEASE, "network": ["network"], "role": ["role"]}
    columns = []
    for name, known in wanted.items():
        if (i := find_column(frame.columns, known)) is None:
            raise ValueError(f"{path} needs a column named {name}. {table.describe()}")
        columns.append(as_labels(frame.iloc[:, i], f"Column {name} of {path}"))
    roles: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for disease, network, role in zip(*columns, strict=True):
        if role.lower() not in _ROLES:
            raise ValueError(f"{path} gives {disease} the role {role!r}. Use center or auxiliary.")
        roles.setdefault(disease, ({}, {}))[not _ROLES[role.lower()]][network] = None
    if faulty := [
        f"{d} has {len(centers)}" for d, (centers, _) in roles.items() if len(centers) != 1
    ]:
        raise ValueError(f"In {path}, each disease needs one center network: {examples(faulty)}.")
    if not roles:
        raise ValueError(f"{path} lists no diseases. Add a row for each disease and network.")
    return {disease: [*centers, *others] for disease, (centers, others) in roles.items()}


def _read_info(
    folder: Path, types: dict[str, dict[str, str]], stem: str, names: list[str]
) -> pd.DataFrame | None:
    if stem not in tables_in(folder):
        return None
    path = find_table(folder, stem)
    table = Table(path, sep="\t" if stem in types and path.suffix == ".tsv" else None)
    frame = frame_from_table(table)
    if find_column(frame.columns, names) is None:
        require_header(table, f"Give it a header whose first name is {names[0]}.")
    if (i := find_column(frame.columns, names[:1])) is not None:
        frame.insert(0, frame.columns[i], frame.pop(frame.columns[i]))
    for name, kind in types.get(stem, {}).items():
        if name in frame:
            try:
                values = [None if pd.isna(x) else _NUMBER_TYPES[kind](x) for x in frame[name]]
                frame[name] = pd.Series(values, dtype=object).astype(kind)
            except (ValueError, TypeError, OverflowError):
                pass  # someone has edited the column since, and its text is kept
    return frame
