"""Many samples of a small tensor, replaced by a few that give every linear model the same losses.

The squared error sees only the means and covariances of the entries, the covariates and y. So the
samples that every fold treats alike, a *cell*, can give way to one more than there are variables.
"""

from dataclasses import replace

import numpy as np

from skcr.tensor.design import blocks
from skcr.tensor.folds import Problem

_MOST_VARIABLES = 600  # beyond this the covariances cost more than they save
_LEAST_RATIO = 3  # of the samples to their stand-ins


def condense(problem: Problem) -> Problem:
    """Return a problem with fewer samples and the same solution, if that pays."""
    design, n_rows = problem.design, len(problem.design.entries)
    count = n_rows + len(problem.covariates) + 2
    most_cells = len(problem.y) // (_LEAST_RATIO * count)
    if not problem.loss.is_quadratic or count > _MOST_VARIABLES or most_cells < len(problem.train):
        return problem
    cells = [np.flatnonzero(problem.weights)]
    for weights in [*problem.train, *problem.test]:
        sides = (cell[side] for cell in cells for side in (weights[cell] > 0, weights[cell] == 0))
        cells = [side for side in sides if side.size]
        if len(cells) > most_cells:
            return problem

    others = np.vstack([problem.covariates, problem.y])
    # Orthogonal rows of mean 0 and variance 1: those of a cosine transform.
    waves = np.sqrt(2) * np.cos(
        np.outer(np.arange(1, count), np.arange(count) + 0.5) * np.pi / count
    )

    def stand_ins(cell: np.ndarray) -> np.ndarray:
        total, means, squares = problem.weights[cell].sum(), 0.0, 0.0
        for run in blocks(len(cell), 4 * count):
            root = np.sqrt(problem.weights[cell[run]] / total)
            block = np.vstack([each.take(cell[run], 1) for each in (design.tensor.data, others)])
            block *= root
            means, squares = means + block @ root, squares + block @ block.T
        values, vectors = np.linalg.eigh(squares - np.outer(means, means))
        points = (vectors * np.sqrt(values.clip(0)) @ waves).T + means
        return (points * (np.diag(squares) > 0)).T  # a row of zeros stays exactly that

    def shared(weights: np.ndarray) -> np.ndarray:
        totals = np.stack([weights.take(cell, axis=-1).sum(axis=-1) for cell in cells], axis=-1)
        return np.repeat(totals / count, count, axis=-1)

    points = np.ascontiguousarray(np.hstack(design.map(stand_ins, cells)))
    tensor = design.tensor._replace(data=points[:n_rows].astype(design.tensor.data.dtype))
    sizes = [
        problem.effective_size(np.bincount(cell, problem.weights[cell], len(problem.y)))
        for cell in cells
    ]
    return replace(
        problem,
        design=replace(design, tensor=tensor),
        y=points[-1],
        covariates=points[n_rows:-1],
        weights=shared(problem.weights),
        twins=np.arange(points.shape[1]),
        train=shared(problem.train),
        test=shared(problem.test),
        stands_for=np.repeat(sizes, count) / count,
    )
