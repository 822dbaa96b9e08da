"""Writing the network folder: exactly, all or nothing, and never over someone else's files."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from skcr._checks import examples
from skcr._columns import DISEASE, GENE, find_column
from skcr._files import PathLike, atomic_path, write_table
from skcr._labels import as_labels
from skcr.io._folder import FORMAT, MANIFEST, SIMILARITY, STARS, read_manifest, tables_in
from skcr.ranking.network import NetworkOfNetworks

# A name that every file system takes.
_PORTABLE = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w[\w .+-]{0,99}", re.I | re.ASCII)


def write_network(
    network: NetworkOfNetworks,
    folder: PathLike,
    associations: pd.DataFrame | None = None,
    *,
    compress: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a network as a folder of tables, from which `read_network` restores it exactly.

    If writing fails, the folder is left as it was. A network that this function wrote there
    earlier is replaced, and other files are left alone.

    Parameters
    ----------
    network : NetworkOfNetworks
        The network to store.
    folder : path
        It is made if it does not exist.
    associations : DataFrame, optional
        Known pairs (disease, gene and optionally weight), stored as ``associations.tsv``. Without
        them, an existing file of that name stays.
    compress : bool, default=False
        Whether to gzip the gene networks.
    overwrite : bool, default=False
        Whether to replace tables of the same names that `write_network` did not write.

    Examples
    --------
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(random_state=0)
    >>> write_network(data.network, "network", data.pairs)
    """
    if not isinstance(network, NetworkOfNetworks):
        raise TypeError(f"The first argument must be a NetworkOfNetworks, not {type(network)}.")
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Give the name of a folder.")
    roles = [
        (disease, name, "auxiliary" if i else "center")
        for disease, star in network.disease_networks.items()
        for i, name in enumerate(star)
    ]
    info = {"diseases": network.disease_info, "genes": network.gene_info}
    tables = {stem: table for stem, table in info.items() if table is not None}
    types = {
        stem: {name: str(kind) for name, kind in table.dtypes.items() if kind.kind in "bif"}
        for stem, table in tables.items()
    }
    tables[SIMILARITY] = network.similarity.edges("disease")
    tables[STARS] = pd.DataFrame(roles, columns=["disease", "network", "role"])
    if associations is not None:
        tables["associations"] = _checked_pairs(associations)
    stems = _file_stems(list(network.networks))
    files = {n: f"networks/{stem}.tsv{'.gz' if compress else ''}" for n, stem in stems.items()}
    owned, kept = _owned_files(folder), []
    if associations is None:
        kept = [name for name in owned if name == "associations.tsv"]
    old = _replaced_files(folder, {*tables, *info}, set(stems.values()), owned, overwrite)
    new = [*files.values(), *(f"{stem}.tsv" for stem in tables)]
    manifest = {"format": FORMAT, "networks": stems, "types": types, "files": sorted(new + kept)}
    with _replacing(folder, [name for name in old if name not in kept], [MANIFEST, *new]) as stage:
        for name, graph in network.networks.items():
            _, a, b, weights = graph.unchecked().with_loops()
            ends = (pd.Categorical.from_codes(end, graph.nodes) for end in (a, b))
            edges = dict(zip(("gene_a", "gene_b", "weight"), (*ends, weights), strict=True))
            write_table(pd.DataFrame(edges), stage / files[name])
        for stem, table in tables.items():
            write_table(table, stage / f"{stem}.tsv")
        with atomic_path(stage / MANIFEST) as path:
            path.write_text(json.dumps(manifest, indent=1) + "\n")


def _checked_pairs(pairs: Any) -> pd.DataFrame:
    pairs = pd.DataFrame(pairs)
    found = [find_column(pairs.columns, names) for names in (DISEASE, GENE)]
    if None in found:
        if pairs.shape[1] != 2 or found[0] == 1 or found[1] == 0:
            raise ValueError("associations needs the columns disease and gene. Name them so.")
        found = [0, 1]
    ends = {
        name: as_labels(pairs.iloc[:, i], f"The {name} column of associations")
        for name, i in zip(("disease", "gene"), found, strict=True)
    }
    others = pairs.drop(columns=pairs.columns[found]).reset_index(drop=True)
    return pd.concat([pd.DataFrame(ends), others], axis=1)


def _file_stems(names: list[str]) -> dict[str, str]:
    """Give each network a file name that is safe and, even where case is ignored, its own."""
    stems, taken = {}, set()
    for name in names:
        stem = name
        while not _PORTABLE.fullmatch(stem) or stem.lower() in taken:
            readable = re.sub(r"\W+", "_", name, flags=re.ASCII)[:60]
            stem = f"{readable}-{hashlib.sha256(stem.encode()).hexdigest()[:8]}"
        taken.add(stem.lower())
        stems[name] = stem
    return stems


def _owned_files(folder: Path) -> list[str]:
    """Return the tables that an earlier `write_network` made and that are still there."""
    present = {path.relative_to(folder).as_posix() for _, path in _all_tables(folder)}
    return sorted(present.intersection(read_manifest(folder)["files"]))


def _all_tables(folder: Path) -> list[tuple[str, Path]]:
    return [
        (prefix + stem, path)
        for prefix in ("", "networks/")
        for stem, paths in tables_in(folder / prefix).items()
        for path in paths
    ]


def _replaced_files(
    folder: Path, tables: set[str], networks: set[str], owned: list[str], overwrite: bool
) -> list[str]:
    """Return the files that must go: ours, and those that would be read in place of new ones."""
    stems = {stem.lower() for stem in tables | {f"networks/{stem}" for stem in networks}}
    rivals = {
        p.relative_to(folder).as_posix() for s, p in _all_tables(folder) if s.lower() in stems
    }
    foreign = sorted(rivals - set(owned))
    if foreign and (not overwrite or any((folder / name).is_dir() for name in foreign)):
        raise FileExistsError(
            f"{folder} holds {examples(foreign)}, which skcr did not write. Choose another folder, "
            "or pass overwrite=True to replace those files."
        )
    return [*owned, *foreign, *[MANIFEST] * (folder / MANIFEST).exists()]


@contextmanager
def _replacing(folder: Path, old: list[str], new: list[str]) -> Iterator[Path]:
    """Yield a place for the new files, then swap them for the old ones, or change nothing.

    The table of diseases' networks leaves first and arrives last. So even a process that is killed
    in between leaves a folder that is refused, and never a mixture that can be read.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    exists = folder.exists()
    work = (folder if exists else folder.parent) / f".skcr-{os.urandom(6).hex()}"
    done: list[tuple[Path, Path]] = []
    try:
        for part in ("new", "old"):
            (work / part / "networks").mkdir(parents=True)
        yield work / "new"
        moves = [(work / "new", folder)]
        if exists:
            (folder / "networks").mkdir(exist_ok=True)
            old = sorted(old, key=lambda name: not name.startswith(STARS))
            new = sorted(new, key=lambda name: name.startswith(STARS))
            moves = [(folder / name, work / "old" / name) for name in old]
            moves += [(work / "new" / name, folder / name) for name in new]
        for source, target in moves:
            done.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(done):
            if not os.path.lexists(source):
                target.replace(source)
        shutil.rmtree(work, ignore_errors=True)  # not reached if the old files could not go back
        raise
    shutil.rmtree(work)
