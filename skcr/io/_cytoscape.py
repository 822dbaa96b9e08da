"""A shortlist's subnetwork, as a file that Cytoscape opens."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skcr._files import PathLike, atomic_path, check_destination
from skcr._labels import as_labels

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def check_cytoscape_destination(path: PathLike) -> Path:
    """Refuse a file that `write_cytoscape` cannot write."""
    if Path(path).suffix.lower() not in (".graphml", ".cyjs"):
        raise ValueError(f"{path} must end in .graphml or .cyjs, for Cytoscape to open it.")
    return check_destination(path)


def write_cytoscape(
    ranker: Any, disease: Any, path: PathLike, shortlist: pd.DataFrame | None = None
) -> None:
    """Write a disease's known genes, its shortlist and the edges among them, for Cytoscape.

    Nodes have a ``role`` (``known`` or ``candidate``) and the shortlist's columns. There is an edge
    for each of the disease's networks that joins two nodes, with its ``network`` and ``weight``.

    Parameters
    ----------
    ranker : fitted ranker
        It supplies the network and the known genes.
    disease : str
        The disease's identifier.
    path : path
        Ending in ``.graphml`` or ``.cyjs``. Open it with File > Import > Network from File.
    shortlist : DataFrame, optional
        A table with a ``gene`` column. By default ``ranker.rank(disease)``.

    Examples
    --------
    >>> from skcr import CRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(random_state=0)
    >>> ranker = CRstarRanker(data.network).fit(data.pairs)
    >>> write_cytoscape(ranker, data.network.diseases[0], "top.graphml")
    """
    path = check_cytoscape_destination(path)
    check_is_fitted(ranker)
    [disease] = as_labels([disease], "disease")
    if (star := ranker.network.disease_networks.get(disease)) is None:
        raise ValueError(f"The network has no disease {disease!r}. See network.diseases.")
    shortlist = ranker.rank(disease) if shortlist is None else shortlist
    if "gene" not in shortlist:
        raise ValueError("shortlist needs a column named gene, as in the table from rank.")
    listed = shortlist.assign(gene=as_labels(shortlist["gene"], "The shortlist"))
    seeds, network = ranker._known.located(), ranker.network
    own = seeds.gene[seeds.disease == network.diseases.get_loc(disease)]
    known = pd.DataFrame({"gene": network.genes[own].to_numpy()})
    nodes = listed.drop_duplicates("gene").convert_dtypes()  # ranks stay whole beside gaps
    nodes = nodes.astype(dict.fromkeys(listed.select_dtypes("float"), "Float64"))
    nodes = pd.concat([nodes, known[~known["gene"].isin(nodes["gene"])]], ignore_index=True)
    nodes["role"] = nodes["gene"].isin(known["gene"]).map({True: "known", False: "candidate"})
    edges = []
    for name in star:
        graph = network.networks[name]
        part = graph.unchecked().among(graph.nodes.isin(nodes["gene"])).table("gene")
        edges.append(part.set_axis(["source", "target", "weight"], axis=1).assign(network=name))
    nodes = nodes.drop(columns="name", errors="ignore").assign(
        name=nodes["gene"], **({"gene_name": nodes["name"]} if "name" in nodes else {})
    )
    encode = _graphml if path.suffix.lower() == ".graphml" else _cyjs
    with atomic_path(path) as temporary:
        temporary.write_bytes(encode(disease, nodes, pd.concat(edges, ignore_index=True)))


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows without their missing values, which neither format can hold."""
    rows = table.replace([float("inf"), float("-inf")], None).to_dict("records")
    return [{str(name): value for name, value in row.items() if pd.notna(value)} for row in rows]


def _cyjs(title: str, nodes: pd.DataFrame, edges: pd.DataFrame) -> bytes:
    elements = {
        "nodes": [{"data": {**row, "id": row["gene"]}} for row in _records(nodes)],
        "edges": [{"data": row} for row in _records(edges)],
    }
    return json.dumps({"data": {"name": title}, "elements": elements}, default=str).encode()


def _graphml(title: str, nodes: pd.DataFrame, edges: pd.DataFrame) -> bytes:
    add = ElementTree.SubElement
    root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    keys: dict[tuple[str, str], str] = {}
    for kind, table in (("node", nodes), ("edge", edges[["weight", "network"]])):
        for name, dtype in table.dtypes.items():
            key = keys[kind, str(name)] = f"k{len(keys)}"
            about = {"attr.name": str(name), "attr.type": _TYPES.get(dtype.kind, "string")}
            add(root, "key", {"id": key, "for": kind, **about})
    graph = add(root, "graph", id=title, edgedefault="undirected")
    for kind, table in (("node", nodes), ("edge", edges)):
        for row in _records(table):
            ends = (
                {"id": row["gene"]}
                if kind == "node"
                else {e: row.pop(e) for e in ("source", "target")}
            )
            element = add(graph, kind, ends)
            for name, value in row.items():
                text = str(value).lower() if isinstance(value, bool) else str(value)
                add(element, "data", key=keys[kind, name]).text = text
    ElementTree.indent(root)
    xml = ElementTree.tostring(root, encoding="unicode")
    if _NOT_XML.search(xml):
        raise ValueError("A name holds a control character, which GraphML cannot. Use .cyjs.")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'.encode()
