"""The paper's objective, assembled term by term and minimised by a direct solve.

It shares no code with skcr, and takes plain lists and dicts.
"""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from skcr import NetworkOfNetworks


class World(NamedTuple):
    similarity: list  # (disease, disease, weight), each pair once
    networks: dict  # name: [(gene, gene, weight)], each edge once; a self-loop only adds its gene
    stars: dict
    pairs: list

    def network(self):
        return NetworkOfNetworks(self.similarity, self.networks, self.stars)

    def genes(self, name=None):
        names = self.networks if name is None else [name]
        return sorted({gene for n in names for edge in self.networks[n] for gene in edge[:2]})

    def grid(self):
        return pd.DataFrame(product(sorted(self.stars), self.genes()), columns=["disease", "gene"])


def random_world(seed, n_diseases=6, n_genes=14, n_networks=5, spread=1.0):
    """Includes isolated genes and diseases, networks without edges and seeds outside networks."""
    rng = np.random.default_rng(seed)
    genes, diseases = [f"g{i}" for i in range(n_genes)], [f"d{i}" for i in range(n_diseases)]

    def edges(nodes, density):
        return [
            (a, b, 10 ** rng.uniform(-spread, spread))
            for i, a in enumerate(nodes)
            for b in nodes[:i]
            if rng.random() < density
        ]

    networks = {}
    for number in range(n_networks):
        nodes = [gene for gene in genes if rng.random() < 0.7] or genes[:1]
        density = rng.choice([0, 2, 4, 4]) / len(nodes)
        networks[f"n{number}"] = edges(nodes, density) + [(gene, gene, 1) for gene in nodes]
    kinds = [rng.permutation(list(networks))[: rng.integers(1, 5)].tolist() for _ in range(3)]
    stars = {disease: kinds[rng.integers(3)] for disease in diseases}
    pairs = {(diseases[0], networks[stars[diseases[0]][0]][0][0])}
    held = sorted({edge[0] for rows in networks.values() for edge in rows})
    pairs |= {(d, g) for d in diseases for g in held if rng.random() < 1.5 / n_genes}
    return World(edges(diseases, min(0.5, 3 / n_diseases)), networks, stars, sorted(pairs))


def _degrees(edges):
    degree = defaultdict(float)
    for a, b, weight in edges:
        if a != b:
            degree[a] += weight
            degree[b] += weight
    return degree


def minimise(world, pairs=None, alpha=0.3, beta=0.5, c=0.85, seed_weights=None):
    """Return {(disease, network, gene): score}. ``alpha`` may be {(disease, network): weight}."""
    pairs = world.pairs if pairs is None else pairs
    weight_of = dict(zip(pairs, seed_weights or [1] * len(pairs), strict=True))
    keys = [(d, n, g) for d, star in world.stars.items() for n in star for g in world.genes(n)]
    at = {key: number for number, key in enumerate(keys)}
    hessian, target = np.eye(len(keys)), np.zeros(len(keys))

    def add_square(weight, *terms):  # weight * (sum of factor * score)^2; a missing gene is 0
        for (one, f), (other, g) in product([term for term in terms if term[0] in at], repeat=2):
            hessian[at[one], at[other]] += weight * f * g

    for disease, (center, *others) in world.stars.items():
        for name in center, *others:
            degree = _degrees(world.networks[name])
            for a, b, weight in world.networks[name]:
                if a != b:
                    i, j = at[disease, name, a], at[disease, name, b]
                    hessian[[i, j], [j, i]] -= c * weight / np.sqrt(degree[a] * degree[b])
            seeds = {g: w for (d, g), w in weight_of.items() if d == disease and (d, name, g) in at}
            for gene, weight in seeds.items():
                target[at[disease, name, gene]] = (1 - c) * weight / sum(seeds.values())
        for name, gene in product(others, world.genes()):
            weight = alpha[disease, name] if isinstance(alpha, dict) else alpha
            own = (disease, center, gene), len(others) ** -0.5
            add_square(weight, own, ((disease, name, gene), -1))
    degree = _degrees(world.similarity)
    for (a, b, weight), gene in product(world.similarity, world.genes()):
        ends = [
            ((d, world.stars[d][0], gene), sign / degree[d] ** 0.5) for d, sign in ((a, 1), (b, -1))
        ]
        add_square(2 * beta * weight, *ends)
    return dict(zip(keys, np.linalg.solve(hessian, target), strict=True))


def center_scores(world, *args, **kwargs):
    """Return the scores of ``world.grid()``."""
    scores = minimise(world, *args, **kwargs)
    return np.array([scores.get((d, world.stars[d][0], g), 0) for d, g in world.grid().to_numpy()])


def alternate(world, gamma, rounds=400):
    """Return WCRstar's weights by plain alternation, projecting on the simplex by bisection."""
    weights = {(d, n): 1 / len(star[1:]) for d, star in world.stars.items() for n in star[1:]}
    for _ in range(rounds):
        scores, before = minimise(world, alpha=weights), dict(weights)
        for disease, (center, *others) in world.stars.items():
            if not others:
                continue
            own, *rest = (
                np.array([scores.get((disease, name, gene), 0) for gene in world.genes()])
                for name in (center, *others)
            )
            values = -((own / len(others) ** 0.5 - rest) ** 2).sum(axis=1) / (2 * gamma)
            low, high = values.max() - 1, values.max()
            for _ in range(60):
                middle = (low + high) / 2
                low, high = (middle, high) if (values - middle).clip(0).sum() > 1 else (low, middle)
            weights |= {(disease, n): max(v - low, 0) for n, v in zip(others, values, strict=True)}
        if all(abs(weights[key] - before[key]) < 1e-10 for key in weights):
            break
    return weights
