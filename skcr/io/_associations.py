"""Known disease-gene pairs: plain tables, DisGeNET and GMT."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skcr._columns import DISEASE, GENE, find_column, plain
from skcr._files import PathLike
from skcr.io._bulk import Columns, columns_from_cells, read_columns
from skcr.io._edges import warn_of_dates
from skcr.io._table import Table


def read_associations(
    path: PathLike,
    *,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    sep: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read known disease-gene pairs from a table or a GMT file.

    Parameters
    ----------
    path : path
        Any table that `read_edges` takes, or a ``.gmt`` file, whose sets become the diseases.
    columns : list of two or three names or positions, optional
        The disease, the gene and, if given, a seed weight. By default they are found by their
        names, so that DisGeNET gives ``diseaseId`` and ``geneSymbol``; a table of two columns
        with other names is read in that order. Only a column named ``weight`` is a weight.
    header, sep, sheet, encoding
        As in `read_edges`.

    Returns
    -------
    DataFrame
        ``disease`` and ``gene`` as text, and ``weight`` if there is one, in the file's order. A
        repeated pair stands once, with its largest weight.

    Examples
    --------
    >>> from pathlib import Path
    >>> path = Path("known.csv")
    >>> _ = path.write_text("Gene Symbol,Disease ID,Notes\\nAPP,104300,familial\\n")
    >>> read_associations(path)
      disease gene
    0  104300  APP
    """
    table = Table(path, sep=sep, sheet=sheet, encoding=encoding)
    if table.suffix == ".gmt":
        if columns is not None:
            raise ValueError(f"{table.path} is a GMT file, which has no columns to choose from.")
        read, weight = _read_gmt(table), None
    else:
        table.find_header(_names_pair, header, columns)
        chosen = (
            _choose_columns(table) if columns is None else table.chosen(columns, "disease, gene")
        )
        weight = chosen[2] if len(chosen) == 3 else None
        read = read_columns(table, chosen[:2], weight)
    warn_of_dates(table, read.labels)
    disease, gene = read.codes
    keys = disease.astype(np.int64) * len(read.labels) + gene
    largest = pd.Series(read.numbers).groupby(keys, sort=False).max()
    disease, gene = np.divmod(largest.index.to_numpy(), len(read.labels) or 1)
    text = pd.Series(read.labels).array
    pairs = pd.DataFrame({"disease": text.take(disease), "gene": text.take(gene)}, copy=False)
    return pairs if weight is None else pairs.assign(weight=largest.to_numpy())


def _find(names: list[str], known: list[str], word: str) -> int | None:
    """Find a column by a known name, or as the only one whose name holds the word."""
    if (position := find_column(names, known)) is not None:
        return position
    holders = [i for i, name in enumerate(names) if word in plain(name)]
    return holders[0] if len(holders) == 1 else None


def _names_pair(cells: list[str]) -> bool:
    return all(find_column(cells, names) is not None for names in (DISEASE, GENE))


def _choose_columns(table: Table) -> list[int]:
    names, weight = table.header or [], find_column(table.header or [], ["weight"])
    found = [_find(names, DISEASE, "disease"), _find(names, GENE, "gene")]
    rest = [i for i in table.used_columns() if i not in (*found, weight)]
    if found[0] == found[1] is not None or found.count(None) not in (0, len(rest)):
        raise ValueError(
            f"Cannot tell which columns of {table.path} hold diseases and genes. "
            f"{table.describe()} Name them disease and gene, or give read_associations "
            "columns=[disease, gene]."
        )
    chosen = [rest.pop(0) if position is None else position for position in found]
    return chosen if weight is None else [*chosen, weight]


def _read_gmt(table: Table) -> Columns:
    table.sep = "\t"
    sets: list[str] = []
    genes: list[str] = []
    for line, cells in table.rows():
        if not cells[0] or (len(cells) == 1 and b"\t" not in table.data):
            raise table.error(line, "GMT needs a name, a description and genes, between tabs.")
        genes += filter(None, cells[2:])
        sets += cells[:1] * (len(genes) - len(sets))
    return columns_from_cells(sets, genes, np.ones(len(genes)))
