"""Builders that match identifiers between tables, and the report that every builder returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skcr._checks import check_choice, check_number, examples
from skcr._columns import DISEASE, GENE, find_column, find_ends
from skcr._labels import as_labels, encode_labels, spreadsheet_dates
from skcr.ranking.graph import Edges, as_edges
from skcr.ranking.network import NetworkOfNetworks


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The second result of each builder: what it matched and left out. Print it for a summary.

    Attributes
    ----------
    counts : dict of str to (int, int)
        For genes, edges and so on: how many were kept, and how many were given.
    left_out : DataFrame
        Every ``identifier`` that is missing from the result, with the ``reason``.
    """

    counts: dict[str, tuple[int, int]]
    left_out: pd.DataFrame

    def __repr__(self) -> str:
        kept = (f"{n:,} of {given:,} {kind}" for kind, (n, given) in self.counts.items())
        lines = [f"Kept {' and '.join(kept)}."]
        for reason, names in self.left_out.groupby("reason", sort=False)["identifier"]:
            lines.append(f"Left out {len(names):,}, {reason}: {examples(names)}")
        if dates := spreadsheet_dates(self.left_out["identifier"]):
            lines.append(
                f"A spreadsheet seems to have turned symbols into dates: {examples(dates)}"
            )
        return "\n".join(lines)


def make_report(
    counts: Mapping[str, tuple[Any, Any]], left_out: Mapping[str, Iterable[str]]
) -> Report:
    """Build a report from the identifiers that were left out for each reason."""
    rows = [(name, reason) for reason, names in left_out.items() for name in names]
    counts = {kind: (int(kept), int(given)) for kind, (kept, given) in counts.items()}
    return Report(counts, pd.DataFrame(rows, columns=["identifier", "reason"]))


def kept_edges(
    kept: Edges, n_given: int, kind: str, left_out: dict[str, np.ndarray]
) -> tuple[pd.DataFrame, Report]:
    """Return a builder's results. ``left_out`` has a mask of nodes for each reason."""
    nodes, gone = kept.nodes, kept.isolated()
    counts = {f"{kind}s": ((~gone).sum(), len(nodes)), "edges": (len(kept.a), n_given)}
    reasons = {}
    for reason, mask in {**left_out, "no edge left": gone.copy()}.items():
        reasons[reason] = nodes[gone & mask]
        gone &= ~mask
    return kept.table(kind), make_report(counts, reasons)


def two_columns(table: Any, what: str) -> pd.DataFrame:
    """Return a dict, a Series or a table of two columns as a table with a row per pair."""
    if isinstance(table, Mapping | pd.Series):
        table = pd.DataFrame(list(table.items()), columns=[0, 1], dtype=object)
        table = table.explode(1)
    table = pd.DataFrame(table)
    if table.shape[1] != 2:
        raise ValueError(
            f"{what} must be a dict or a table of two columns, but its columns are "
            f"{examples(table.columns, 10)}. Select two."
        )
    return table


def disease_table(table: Any, what: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return all diseases of a two-column table, then both columns of its complete rows."""
    table = two_columns(table, what)
    first = find_column(table.columns, DISEASE[:2]) or 0
    diseases, others = as_labels(table.iloc[:, first], what), table.iloc[:, 1 - first]
    complete = others.notna().to_numpy()
    return sorted(set(diseases)), diseases[complete], as_labels(others[complete], what)


def tissue_network(
    interactions: Any, expression: pd.Series | Mapping[Any, float], threshold: float = 1.0
) -> tuple[pd.DataFrame, Report]:
    """Keep the interactions between genes that a tissue expresses.

    Parameters
    ----------
    interactions : edge table, or any graph that `NetworkOfNetworks` takes
        Generic interactions.
    expression : Series or dict
        Each gene's level in the tissue. A gene that stands twice takes its higher level.
    threshold : float, default=1.0
        The lowest level that counts as expressed, in the units of ``expression``.

    Returns
    -------
    edges : DataFrame
        ``gene_a``, ``gene_b`` and ``weight``, with each edge once.
    report : Report

    Examples
    --------
    >>> ppi = [("A", "B"), ("B", "C"), ("B", "D")]
    >>> edges, report = tissue_network(ppi, {"A": 5, "B": 2, "C": 0.1})
    >>> report
    Kept 2 of 4 genes and 1 of 3 edges.
    Left out 1, not measured: D
    Left out 1, below the threshold: C
    """
    check_number("threshold", threshold, -np.inf, ends="()")
    if not isinstance(expression, Mapping | pd.Series):
        raise ValueError("expression must be one tissue's level by gene, as in table['brain'].")
    graph, levels = as_edges(interactions, "interactions"), pd.Series(expression)
    genes = as_labels(levels.index, "The index of expression")
    levels = as_numbers(levels, "expression").groupby(genes).max()
    level = levels.reindex(graph.nodes).to_numpy()
    if np.isnan(level).all():
        raise ValueError(
            f"No gene of the interactions ({examples(graph.nodes)}) has a level in expression "
            f"({examples(genes)}). Use map_identifiers to give both the same kind of identifier."
        )
    kept = graph.select((level >= threshold)[graph.a] & (level >= threshold)[graph.b])
    reasons = {"not measured": np.isnan(level), "below the threshold": level < threshold}
    return kept_edges(kept, len(graph.a), "gene", reasons)


def as_numbers(values: Any, what: str, dtype: Any = np.float64) -> Any:
    """Convert a Series or DataFrame to floats."""
    try:
        return values.astype(dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{what} must hold only numbers ({error}), and have the genes as its index. "
            "skcr.io.read_matrix reads such a table."
        ) from None


def map_identifiers(
    table: pd.DataFrame,
    mapping: Any,
    *,
    columns: Sequence[str] | str | None = None,
    ambiguous: str = "drop",
) -> tuple[pd.DataFrame, Report]:
    """Translate identifiers, and leave out the rows that cannot be translated.

    Parameters
    ----------
    table : DataFrame or Series
        Edges, associations or expression.
    mapping : dict, Series or DataFrame of two columns
        From old identifiers to new ones. Rows with a missing side are ignored. NCBI's ``-`` counts
        as missing, and so does R's ``NA`` if several identifiers would become it.
    columns : str or list of str, optional
        The columns to translate, or ``"index"``. By default an edge table's two ends, or else the
        gene column, or else the index of a table of numbers.
    ambiguous : {"drop", "all"}, default="drop"
        For an identifier with several translations: leave it out, or repeat its rows for each.

    Returns
    -------
    table : DataFrame or Series
        A copy. Where identifiers merge, rows may repeat: networks keep the largest weight.
    report : Report

    Examples
    --------
    >>> import pandas as pd
    >>> pairs = pd.DataFrame({"disease": ["cancer", "cancer"], "gene": [7157, 99]})
    >>> pairs, report = map_identifiers(pairs, {"7157": "TP53"})
    >>> report
    Kept 1 of 2 identifiers and 1 of 2 rows.
    Left out 1, not in the mapping: 99
    """
    check_choice("ambiguous", ambiguous, ["drop", "all"])
    names = _identifier_columns(table, columns)
    old, new = _translations(mapping)
    coded = [
        encode_labels(table.index if x is None else table[x], "The identifiers") for x in names
    ]
    seen = pd.Index(pd.unique(np.concatenate([labels for _, labels in coded])), dtype=object)
    pairs = pd.DataFrame({"old": seen.get_indexer(old), "new": new})
    pairs = pairs[pairs["old"] >= 0].drop_duplicates().sort_values("old", kind="stable")
    if len(table) and pairs.empty:
        raise ValueError(
            f"None of the identifiers ({examples(seen)}) is in the mapping's first column "
            f"({examples(old)}). Check that it runs from the old identifiers to the new."
        )
    found = np.bincount(pairs["old"], minlength=len(seen))
    first, used = np.cumsum(found) - found, found if ambiguous == "all" else 1 * (found == 1)
    # Each row is repeated once per translation, and so not at all if it has none.
    columns_seen = [seen.get_indexer(labels)[codes] for codes, labels in coded]
    repeats = np.prod([used[column] for column in columns_seen], axis=0)
    rows = np.repeat(np.arange(len(table)), repeats)
    nth = np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]
    result = table.take(rows).reset_index(drop=True)
    for name, column in zip(names[::-1], columns_seen[::-1], strict=True):
        nth, choice = np.divmod(nth, used[column[rows]])
        values = pairs["new"].array.take(first[column[rows]] + choice)
        if name is None:
            result.index = pd.Index(values, name=table.index.name)
        else:
            result[name] = values
    counts = {
        "identifiers": (np.count_nonzero(used), len(seen)),
        "rows": (np.count_nonzero(repeats), len(table)),
    }
    left_out = {"not in the mapping": seen[found == 0], "several translations": seen[found > used]}
    return result, make_report(counts, left_out)


def _translations(mapping: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the old and the new identifiers of a mapping's complete rows."""
    pairs = two_columns(mapping, "mapping").replace("", None).dropna()
    old, new = (as_labels(column, "mapping") for _, column in pairs.items())
    # As names, these would merge all untranslated genes into one hub.
    known = (new != "-") & ((new != "NA") | (len(set(old[new == "NA"])) == 1))
    return old[known], new[known]


def _identifier_columns(table: Any, columns: Sequence[str] | str | None) -> list[Any]:
    """Return the names of the columns to translate, with None for the index."""
    if isinstance(table, pd.Series):
        return [None]
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"table must be a DataFrame or a Series, not {type(table).__name__}.")
    if columns is not None:
        names = [columns] if isinstance(columns, str) else list(columns)
        if names == ["index"] and "index" not in table:
            return [None]
        if names and all(name in table for name in names):
            return names
    elif ends := find_ends(table.columns):
        return list(table.columns[ends])
    elif (gene := find_column(table.columns, GENE)) is not None:
        return [table.columns[gene]]
    elif not isinstance(table.index, pd.RangeIndex) and all(t.kind in "iuf" for t in table.dtypes):
        return [None]
    raise ValueError(f"Give columns= as 'index' or some of {examples(table.columns, 12)}.")


def assemble_network(
    disease_tissues: Any,
    tissue_networks: Mapping[Any, Mapping[Any, Any]],
    similarity: Any = None,
    *,
    center: str | None = None,
    disease_info: pd.DataFrame | None = None,
    gene_info: pd.DataFrame | None = None,
) -> tuple[NetworkOfNetworks, Report]:
    """Build the whole network from each disease's tissue and each tissue's networks.

    Parameters
    ----------
    disease_tissues : dict, Series or DataFrame of two columns
        Each disease's tissue. If it has several, the first gives its center network.
    tissue_networks : dict of str to dict of str to graph
        As in ``{"brain": {"ppi": edges, "coexpression": edges}}``, whose networks are named
        ``brain.ppi`` and ``brain.coexpression``.
    similarity : graph, optional
        Similarity between diseases. Diseases without a tissue are left out of it.
    center : str, optional
        The kind of network that is the center. By default each tissue's first.
    disease_info, gene_info : DataFrame, optional
        As in `NetworkOfNetworks`.

    Returns
    -------
    network : NetworkOfNetworks
    report : Report

    Examples
    --------
    >>> network, report = assemble_network(
    ...     {"ataxia": "brain", "anaemia": "blood"},
    ...     {"brain": {"ppi": [("A", "B")], "coexpression": [("B", "C")]}},
    ... )
    >>> network.disease_networks
    {'ataxia': ('brain.ppi', 'brain.coexpression')}
    >>> report
    Kept 1 of 2 diseases and 1 of 1 tissues.
    Left out 1, no networks for the tissue blood: anaemia
    """
    listed, diseases, tissues = disease_table(disease_tissues, "disease_tissues")
    graphs = _named_graphs(tissue_networks, center)
    stars: dict[str, dict[str, Any]] = {}
    left_out: dict[str, list[str]] = {}
    for disease, tissue in dict.fromkeys(zip(diseases, tissues, strict=True)):
        if tissue in graphs:
            stars.setdefault(disease, {}).update(graphs[tissue])
        else:
            left_out.setdefault(f"no networks for the tissue {tissue}", []).append(disease)
    if not stars:
        raise ValueError(
            f"None of the diseases' tissues ({examples(pd.unique(tissues))}) is among those with "
            f"networks ({examples(graphs)}). Spell them the same way."
        )
    links = as_edges([] if similarity is None else similarity, "similarity")
    everyone = dict.fromkeys([*listed, *links.nodes])
    left_out["no tissue"] = sorted(set(everyone) - set(diseases))
    left_out["a tissue of no disease"] = unused = sorted(set(graphs) - set(tissues))
    inside = np.array([disease in stars for disease in links.nodes], dtype=bool)
    if len(links.nodes) and not inside.any():
        raise ValueError(
            f"No disease of the similarity ({examples(links.nodes)}) has a tissue with networks "
            f"({examples(stars)}). Use map_identifiers to give both the same kind of identifier."
        )
    network = NetworkOfNetworks(
        links.among(inside),
        {name: graph for star in stars.values() for name, graph in star.items()},
        {disease: list(star) for disease, star in stars.items()},
        disease_info=disease_info,
        gene_info=gene_info,
    )
    counts = {
        "diseases": (len(stars), len(everyone)),
        "tissues": (len(graphs) - len(unused), len(graphs)),
    }
    return network, make_report(counts, left_out)


def _named_graphs(tissue_networks: Any, center: str | None) -> dict[str, dict[str, Any]]:
    """Return each tissue's networks under their full names, with the center first."""
    if not isinstance(tissue_networks, Mapping) or not all(
        isinstance(own, Mapping) and own for own in tissue_networks.values()
    ):
        raise ValueError("tissue_networks must be as in {'brain': {'ppi': edges, ...}, ...}.")
    graphs = {}
    tissues = as_labels(tissue_networks, "The keys of tissue_networks")
    for tissue, own in zip(tissues, tissue_networks.values(), strict=True):
        if center is not None and center not in own:
            raise ValueError(f"Tissue {tissue} has no {center!r} network, only {examples(own)}.")
        kinds = sorted(own, key=lambda kind: kind != center)
        graphs[tissue] = {f"{tissue}.{kind}": own[kind] for kind in kinds}
    names = [name for own in graphs.values() for name in own]
    if len(set(names)) < sum(map(len, tissue_networks.values())):
        raise ValueError("Two networks would share the name <tissue>.<kind>. Rename a tissue.")
    return graphs
