"""Simulated gene networks, diseases and known genes."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_random_state

from skcr._checks import check_number
from skcr.ranking.network import NetworkOfNetworks

_MODULE_SIZE = 25
_DISEASES_PER_MODULE = 4
_CHANCE_LINKS = 10


def make_disease_genes(
    n_diseases: int = 40,
    n_genes: int = 600,
    n_tissues: int = 3,
    *,
    n_auxiliary: int = 2,
    mean_degree: float = 10.0,
    genes_per_disease: float = 3.0,
    tissue_mixing: float = 0.2,
    noise: float = 0.2,
    random_state: Any = None,
) -> Bunch:
    """Simulate a network of networks in which each disease's genes come from one gene module.

    Genes fall into modules of about 25, and a few are hubs. Each network holds its own subset of
    the genes, and about half of its edges lie within modules. Diseases that share a module are
    similar, and tend to share a tissue.

    Parameters
    ----------
    n_diseases, n_genes, n_tissues : int
        The sizes. Each tissue has a center network that holds about 85% of the genes.
    n_auxiliary : int, default=2
        Auxiliary networks per tissue. Each holds about 60% of the genes.
    mean_degree : float, default=10
        Edges per gene in each network.
    genes_per_disease : float, default=3
        The mean number of known genes. Every disease has at least one.
    tissue_mixing : float, default=0.2
        The share of diseases, and of chance similarities, whose tissue is drawn at random.
    noise : float, default=0.2
        The share of known genes that are drawn from outside the disease's module.
    random_state : int, RandomState or None

    Returns
    -------
    Bunch
        ``network`` and the known ``pairs``, which all lie in their disease's center network, and
        the ground truth as the tables ``modules`` and ``disease_modules``.

    Examples
    --------
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(random_state=0)
    >>> data.network
    NetworkOfNetworks(40 diseases, 9 networks, 600 genes)
    >>> list(data.pairs), list(data.modules)
    (['disease', 'gene'], ['gene', 'module'])
    """
    check_number("n_diseases", n_diseases, 1, integer=True)
    check_number("n_genes", n_genes, 10, integer=True)
    check_number("n_tissues", n_tissues, 1, n_diseases, ends="[]", integer=True)
    check_number("n_auxiliary", n_auxiliary, 0, integer=True)
    check_number("mean_degree", mean_degree, 1, n_genes)
    check_number("genes_per_disease", genes_per_disease, 1, n_genes)
    check_number("tissue_mixing", tissue_mixing, 0, 1, ends="[]")
    check_number("noise", noise, 0, 1, ends="[]")
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))

    genes, diseases = _names("G", n_genes), _names("D", n_diseases)
    n_modules = max(1, n_genes // _MODULE_SIZE)
    module = rng.permutation(n_genes) % n_modules
    popularity = rng.pareto(2.0, n_genes) + 1
    family = np.arange(n_diseases) // _DISEASES_PER_MODULE
    disease_module = rng.permutation(n_modules)[family % n_modules]
    tissue = np.arange(n_diseases) * n_tissues // n_diseases
    moved = rng.random(n_diseases) < tissue_mixing
    tissue[moved] = rng.permutation(tissue[moved])

    networks, stars, center_genes = {}, [], []
    for number in range(n_tissues):
        kinds = ["ppi", *(f"auxiliary{k + 1}" for k in range(n_auxiliary))]
        stars.append([f"tissue{number}.{kind}" for kind in kinds])
        for name, coverage in zip(stars[-1], [0.85] + [0.6] * n_auxiliary, strict=True):
            expressed = np.sort(rng.choice(n_genes, round(coverage * n_genes), replace=False))
            a = rng.permutation(np.resize(expressed, round(len(expressed) * mean_degree / 2)))
            a = np.append(expressed, a[len(expressed) :])  # no expressed gene is left out
            b = _partners(rng, a, expressed, module, popularity, stray=0.5)
            networks[name] = _edges(genes, a, b, rng.uniform(0.4, 1, len(a)))
            if name.endswith("ppi"):
                center_genes.append(expressed)

    known: list[tuple[str, str]] = []
    for disease, own_module, own_tissue in zip(diseases, disease_module, tissue, strict=True):
        pool, size = center_genes[own_tissue], 1 + rng.poisson(genes_per_disease - 1)
        inside = pool[module[pool] == own_module]
        n_inside = min(len(inside), rng.binomial(size, 1 - noise))
        chosen = rng.choice(inside, n_inside, replace=False), rng.choice(pool, size - n_inside)
        known += [(disease, gene) for gene in genes[np.union1d(*chosen)]]

    everyone, equal = np.arange(n_diseases), np.ones(n_diseases)
    close = everyone.repeat(_DISEASES_PER_MODULE)
    far = everyone.repeat(min(_CHANCE_LINKS, 1 + n_diseases // 40))
    partners = (
        _partners(rng, close, everyone, family, equal, stray=0),
        _partners(rng, far, everyone, tissue, equal, stray=tissue_mixing),
    )
    weights = np.append(rng.uniform(0.5, 1, len(close)), rng.uniform(0.1, 0.4, len(far)))
    similarity = _edges(diseases, np.append(close, far), np.append(*partners), weights)
    return Bunch(
        network=NetworkOfNetworks(
            similarity, networks, {d: stars[t] for d, t in zip(diseases, tissue, strict=True)}
        ),
        pairs=pd.DataFrame(known, columns=["disease", "gene"]),
        modules=pd.DataFrame({"gene": genes, "module": module}),
        disease_modules=pd.DataFrame({"disease": diseases, "module": disease_module}),
    )


def _names(prefix: str, n: int) -> np.ndarray:
    return np.array([f"{prefix}{i:0{len(str(n - 1))}}" for i in range(n)], dtype=object)


def _partners(
    rng: np.random.Generator,
    nodes: np.ndarray,
    pool: np.ndarray,
    block: np.ndarray,
    popularity: np.ndarray,
    stray: float,
) -> np.ndarray:
    """Draw a partner for each node by popularity, from its own block but for a stray share."""
    pool = pool[np.argsort(block[pool], kind="stable")]
    edges = np.append(0, np.cumsum(popularity[pool]))
    low, high = (edges[np.searchsorted(block[pool], block[nodes], s)] for s in ("left", "right"))
    strays = rng.random(len(nodes)) < stray
    low[strays], high[strays] = 0, edges[-1]
    return pool[np.searchsorted(edges[1:-1], rng.uniform(low, high), "right")]


def _edges(names: np.ndarray, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    ends = (pd.Categorical.from_codes(codes, names) for codes in (a, b))
    return pd.DataFrame({"a": next(ends), "b": next(ends), "weight": weights.round(3)})
