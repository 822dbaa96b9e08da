"""Edge lists: plain tables, STRING, BioGRID, SIF and square matrices."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skcr._checks import examples
from skcr._columns import WEIGHT, find_column, find_edge_columns, find_ends
from skcr._files import PathLike
from skcr._labels import spreadsheet_dates
from skcr.io._bulk import Columns, clean_cells, columns_from_cells, read_columns
from skcr.io._cells import is_number
from skcr.io._matrix import matrix_from_table
from skcr.io._table import Table
from skcr.ranking.graph import Edges, as_edges

# The names in BioGRID's TAB 3.0 and TAB 2.0.
_ORGANISM = ["organismidinteractor", "organisminteractor"]


def read_edges(
    path: PathLike,
    *,
    columns: Sequence[str | int] | None = None,
    organism: int | str | None = None,
    header: bool | None = None,
    sep: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a network's edges from a table, a SIF file or a labelled square matrix.

    Parameters
    ----------
    path : path
        Text separated by tabs, commas, semicolons, bars or spaces, or an ``.xlsx`` workbook. It
        may be compressed (``.gz``, ``.bz2``, ``.xz``, ``.zip``). STRING's and BioGRID's files are
        recognised by their headers.
    columns : list of two or three names or positions, optional
        The two ends and, if given, the weight. By default they are found by their names, or are
        the table's only columns.
    organism : int, optional
        For BioGRID and STRING, keep the edges whose ends both have this NCBI taxonomy identifier
        (9606 is human).
    header : bool, optional
        Whether the table has a header, for when that cannot be seen.
    sep : {"\\\\t", ",", ";", "|", " "}, optional
        The separator, for when that cannot be seen.
    sheet : str, optional
        The sheet, in a workbook that has several.
    encoding : str, default="utf-8"
        The text's encoding.

    Returns
    -------
    DataFrame
        ``gene_a`` and ``gene_b`` as text (``disease_a`` and ``disease_b`` if the file says so), and
        ``weight``, which is 1 where the file has none. Repeated edges and negative weights are
        kept as they stand. A node without edges is a self-loop of weight 0.

    Examples
    --------
    >>> from pathlib import Path
    >>> path = Path("edges.csv")
    >>> _ = path.write_text("My screen\\nSource;Target;Score\\nTP53;MDM2;0,9\\nNA;7157.0;2\\n")
    >>> read_edges(path)
      gene_a gene_b  weight
    0   TP53   MDM2     0.9
    1     NA   7157     2.0
    """
    table = Table(path, sep=sep, sheet=sheet, encoding=encoding)
    labels, (a, b), weights = edge_columns(table, columns, organism, header)
    of_diseases = find_column(table.header or [], ["diseasea", "disease1"]) is not None
    return Edges(labels, a, b, weights).table("disease" if of_diseases else "gene")


def edge_columns(
    table: Table,
    columns: Sequence[str | int] | None = None,
    organism: int | str | None = None,
    header: bool | None = None,
    n_jobs: int | None = -1,
) -> Columns:
    """Read edges in any format, with the ends left as codes."""
    if table.suffix == ".gmt":
        raise ValueError(f"{table.path} lists gene sets, not edges. Use read_associations.")
    if table.suffix == ".sif":
        if columns is not None:
            raise ValueError(f"{table.path} is a SIF file, which has no columns to choose from.")
        edges = _read_sif(table)
    elif columns is None and header is not False and _is_square(table):
        edges = _read_square(table)
    else:
        table.find_header(_names_ends, header, columns)
        chosen = _choose_columns(table) if columns is None else table.chosen(columns, "a, b")
        taxa = [find_column(table.header or [], [s + end for s in _ORGANISM]) for end in "ab"]
        weight = chosen[2] if len(chosen) == 3 else None
        edges = read_columns(
            table, [*chosen[:2], *(i for i in taxa if i is not None)], weight, n_jobs
        )
    if len(edges.codes) == 4:
        edges = _filter_biogrid(table, edges, organism)
    elif organism is not None:
        edges = _filter_string(table, edges, organism)
    warn_of_dates(table, edges.labels)
    return edges


def warn_of_dates(table: Table, labels: np.ndarray) -> None:
    """Point out gene symbols that a spreadsheet has turned into dates."""
    if dates := spreadsheet_dates(labels):
        warnings.warn(
            f"{table.path} has identifiers that look like gene symbols which a spreadsheet turned "
            f"into dates ({examples(dates)}). They are kept as they are. Restore the symbols.",
            stacklevel=3,
        )


def _names_ends(cells: list[str]) -> bool:
    return find_ends(cells) is not None or (len(cells) == 3 and cells[2].lower() in WEIGHT)


def _choose_columns(table: Table) -> list[int]:
    used = table.used_columns()
    names = [table.header[i] if table.header else "" for i in used]
    if find_column(names, ["officialsymbolinteractora"]) is not None and (ends := find_ends(names)):
        return [used[i] for i in ends]  # BioGRID's scores are on each study's own scale
    numeric = [any(is_number(c[i]) for c in table.sample if len(c) > i) for i in used]
    if (found := find_edge_columns(names, numeric)) is None:
        raise ValueError(
            f"Cannot tell which columns of {table.path} hold the edges. {table.describe()} Name "
            "them gene_a, gene_b and weight, or give read_edges columns=[a, b] or columns=[a, b, "
            "weight]. A square matrix needs the same labels on its rows and on its columns."
        )
    for i in [] if find_ends(names) else found[:2]:
        cells = [c[used[i]] for c in table.sample if len(c) > used[i]]
        if any(cell[:2] in ("0.", "0,") and is_number(cell) and cell[2:] != "0" for cell in cells):
            raise ValueError(
                f"In {table.path}, {table.name(used[i])} holds fractions, where identifiers are "
                "expected. Choose the columns with columns=[a, b, weight]. A square matrix "
                "needs the same labels on its rows and on its columns."
            )
    return [used[i] for i in found]


def _read_sif(table: Table) -> Columns:
    table.sep = "\t" if b"\t" in table.data else " "  # the format's own rule
    table.width = 3  # as in most files, which have one partner on each line
    if (plain := clean_cells(table, table.data)) is not None and plain.all():
        return columns_from_cells(plain[:, 0].tolist(), plain[:, 2].tolist(), np.ones(len(plain)))
    a, b, weights = [], [], []
    for line, cells in table.rows():
        if len(cells) == 2 or not cells[0]:
            raise table.error(line, "SIF needs a node alone, or a node, a type and its partners.")
        partners = list(filter(None, cells[2:]))
        a += cells[:1] * len(partners) or cells[:1]
        b += partners or cells[:1]
        weights += [1.0] * len(partners) or [0.0]
    return columns_from_cells(a, b, np.array(weights))


def _is_square(table: Table) -> bool:
    """Tell whether some row lists the labels with which the rows below it begin."""
    rows = [cells for _, cells in table.head()]
    margin = min((next(i for i, cell in enumerate(c) if cell) for c in rows), default=0)
    rows = [cells[margin:] for cells in rows]
    for i, cells in enumerate(rows[:-2]):
        below = rows[i + 1 :]
        firsts = {row[0] for row in below}
        if len(firsts) == len(below) and firsts <= set(cells):
            if is_number(cells[0]) and max(map(len, below)) <= len(cells):
                return False
            return len(below) > 2 or all(is_number(c) for row in below for c in row[1:] if c)
    return False


def _read_square(table: Table) -> Columns:
    nodes, a, b, weights = as_edges(matrix_from_table(table, None), str(table.path)).with_loops()
    return Columns(nodes, [a, b], weights)


def _filter_biogrid(table: Table, edges: Columns, organism: int | str | None) -> Columns:
    labels, (a, b, taxon_a, taxon_b), _ = edges
    keep = np.ones(len(a), dtype=bool)
    taxa = Counter(labels[taxon_a].tolist() + labels[taxon_b].tolist())
    listed = examples(taxon for taxon, _ in taxa.most_common())
    if organism is not None:
        wanted = labels == str(organism)
        keep = wanted[taxon_a] & wanted[taxon_b]
        if not keep.any():
            raise ValueError(
                f"{table.path} has no edges within organism {organism}. It has {listed}."
            )
    if n_unnamed := np.count_nonzero(unnamed := keep & ((labels == "-")[[a, b]].any(axis=0))):
        keep &= ~unnamed
        warnings.warn(
            f"{table.path}: {n_unnamed} edges are left out because BioGRID has no identifier of "
            "the chosen kind for one of their ends.",
            stacklevel=4,
        )
    if organism is None and len(taxa) > 1:
        genes = pd.DataFrame(
            {"gene": np.append(a[keep], b[keep]), "taxon": np.append(taxon_a[keep], taxon_b[keep])}
        ).drop_duplicates()
        message = f"{table.path} mixes organisms ({listed}). Choose one, as in organism=9606."
        if len(shared := labels[genes.gene[genes.gene.duplicated()]]):
            raise ValueError(f"{message} Their genes {examples(shared)} would be merged.")
        warnings.warn(message, stacklevel=4)
    return _subset(edges, keep)


def _filter_string(table: Table, edges: Columns, organism: int | str) -> Columns:
    wanted = np.array([label.startswith(f"{organism}.") for label in edges.labels], dtype=bool)
    keep = wanted[edges.codes[0]] & wanted[edges.codes[1]]
    if not keep.any():
        raise ValueError(
            f"{table.path} has no edges within organism {organism}. That option needs BioGRID's "
            f"organism columns, or STRING's identifiers, which start with '{organism}.'."
        )
    return _subset(edges, keep)


def _subset(edges: Columns, keep: np.ndarray) -> Columns:
    codes, used = pd.factorize(np.append(edges.codes[0][keep], edges.codes[1][keep]))
    return Columns(edges.labels[used], np.split(codes, 2), edges.numbers[keep])
