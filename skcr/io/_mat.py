"""MATLAB files, in the layout of the programs that accompany the CRstar paper."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skcr._checks import examples
from skcr._files import PathLike
from skcr._labels import as_labels
from skcr.io._matlab import as_matrix, load_variables
from skcr.ranking.graph import Edges, as_edges
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.store import fingerprint

_VARIABLES = ["PhenotypeSimNet", "PhenotypeID", "TSGeneNets", "TSGeneNetsID", "Seeds"]


def read_mat(path: PathLike) -> tuple[NetworkOfNetworks, pd.DataFrame]:
    """Read a network and its known pairs from a MAT file in the CRstar authors' layout.

    The file repeats a gene network for every disease that uses it. Each is kept once, and they
    are named ``network1``, ``network2`` and so on, in the order in which they first appear.

    Parameters
    ----------
    path : path
        A MAT file, up to version 7, with ``PhenotypeSimNet``, ``PhenotypeID`` and the cell arrays
        ``TSGeneNets``, ``TSGeneNetsID`` and ``Seeds``: a cell per disease, which holds a cell per
        network with the center first.

    Returns
    -------
    network : NetworkOfNetworks
    pairs : DataFrame
        ``disease`` and ``gene``: the seeds of any of a disease's networks.

    Examples
    --------
    >>> network, pairs = read_mat("P_G_NoSN_PPICenter.mat")  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    content = load_variables(path, _VARIABLES)
    if missing := [name for name in _VARIABLES if name not in content]:
        raise ValueError(f"{path} lacks {', '.join(missing)}. It is not in the authors' layout.")
    diseases = _identifiers(content["PhenotypeID"], f"PhenotypeID in {path}")
    similarity = as_edges(
        (as_matrix(content["PhenotypeSimNet"], path), diseases), f"PhenotypeSimNet in {path}"
    )
    cells = [_cells(content[name]) for name in _VARIABLES[2:]]
    if {len(part) for part in cells} != {len(diseases)}:
        raise ValueError(
            f"{path} has {len(diseases)} diseases, but {examples(map(len, cells))} cells in "
            "TSGeneNets, TSGeneNetsID and Seeds. Each needs one cell per disease."
        )
    names: dict[tuple[str, int], str] = {}
    networks: dict[str, Edges] = {}
    stars: dict[str, list[str]] = {}
    pairs: dict[tuple[str, str], None] = {}
    for disease, matrices, genes, seeds in zip(diseases, *cells, strict=True):
        where, keys = f"disease {disease} in {path}", list[str]()
        if len(_cells(matrices)) != len(_cells(genes)):
            raise ValueError(f"TSGeneNets and TSGeneNetsID differ in length for {where}.")
        for matrix, ids in zip(_cells(matrices), _cells(genes), strict=True):
            if np.shape(matrix) == (0, 0) and keys:  # MATLAB's [], for no auxiliary network
                continue
            matrix = as_matrix(matrix, path)
            numeric = isinstance(ids, np.ndarray) and ids.dtype.kind in "iuf"
            labels = ids if numeric else _identifiers(ids, where).tolist()
            keys.append(fingerprint(labels, matrix.indptr, matrix.indices, matrix.data))
            # A network that one disease lists twice counts twice, so it needs a second name.
            if (key := (keys[-1], keys.count(keys[-1]))) not in names:
                names[key] = f"network{len(names) + 1}"
                source = matrix, _identifiers(ids, f"TSGeneNetsID of {where}")
                networks[names[key]] = as_edges(source, f"TSGeneNets of {where}")
            stars.setdefault(disease, []).append(names[key])
        for ids in _cells(seeds):
            pairs |= {(disease, gene): None for gene in _identifiers(ids, f"Seeds of {where}")}
    network = NetworkOfNetworks(similarity, networks, stars)
    return network, pd.DataFrame(list(pairs), columns=["disease", "gene"])


def _cells(value: Any) -> list[Any]:
    """Return a cell array's content. Anything else stands for a cell array of one."""
    return list(value.ravel()) if value.dtype == object else [value]


def _identifiers(value: Any, what: str) -> np.ndarray:
    if sparse.issparse(value) or value.dtype.kind not in "iufUO":
        raise ValueError(f"{what} must be a vector of numbers, or a cell array of text.")
    if value.dtype == object:
        return np.concatenate([[], *(_identifiers(cell, what) for cell in value.ravel())])
    return as_labels(value.ravel(), what)
