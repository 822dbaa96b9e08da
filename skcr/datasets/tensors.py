"""Tensors to regress on: a generator with its ground truth, and a real one."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import Bunch, check_random_state

from skcr._checks import check_number, require_memory

_SEVERITY = ["Negative", "Mild", "Moderate", "Severe", "Deceased"]


def make_tensor_regression(
    n_samples: int = 200,
    shape: Sequence[int] = (20, 20),
    *,
    rank: int = 2,
    n_active: int = 4,
    snr: float = 4.0,
    symmetric: bool = False,
    correlation: float = 0.0,
    n_covariates: int = 0,
    n_sites: int = 0,
    dtype: DTypeLike = np.float64,
    random_state: Any = None,
) -> Bunch:
    """Make tensors whose response depends on a sum of sparse unit-rank tensors.

    Parameters
    ----------
    n_samples : int, default=200
    shape : sequence of int, default=(20, 20)
        The shape of one sample.
    rank : int, default=2
        The number of components. They are equally strong.
    n_active : int, default=4
        The non-zero rows of each factor, at most the size of its mode. Their values are normal.
    snr : float, default=4.0
        The variance of the signal over that of the noise. 0 gives pure noise.
    symmetric : bool, default=False
        Make the first two modes a symmetric matrix with a zero diagonal, as in a connectome.
    correlation : float, default=0.0
        The correlation of neighbouring entries along every mode, in [0, 1).
    n_covariates : int, default=0
        Further variables, which together add about as much variance to `y` as the signal.
    n_sites : int, default=0
        Acquisition sites. Each shifts every entry of `X`, and `y`, by an offset of its own.
    dtype : dtype, default=numpy.float64
        The type of `X`.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    data : Bunch
        ``X`` of shape (n_samples, *shape) and ``y``; the true ``coef`` and its ``factors``, one
        (size, rank) matrix per mode, from before any symmetrising; ``signal``, the inner product of
        each sample with ``coef``; ``covariates`` and ``covariate_coef``; each sample's site in
        ``sites``; and ``ceiling``, the R2 of the true model.

    Examples
    --------
    >>> from skcr.datasets import make_tensor_regression
    >>> data = make_tensor_regression(100, (8, 8, 3), rank=1, n_active=2, random_state=0)
    >>> data.X.shape, int((data.coef != 0).sum()), round(data.ceiling, 1)
    ((100, 8, 8, 3), 8, 0.8)
    """
    shape = tuple(shape)
    check_number("n_samples", n_samples, 2, integer=True)
    check_number("the length of shape", len(shape), 1)
    for name, count in [("rank", rank), ("n_active", n_active), *(("shape", s) for s in shape)]:
        check_number(name, count, 1, integer=True)
    check_number("n_covariates", n_covariates, 0, integer=True)
    check_number("n_sites", n_sites, 0, integer=True)
    check_number("snr", snr, 0)
    check_number("correlation", correlation, 0, 1)
    if symmetric and (len(shape) < 2 or shape[0] != shape[1] or shape[0] < 2):
        raise ValueError(f"symmetric=True needs two equal leading sizes above 1, not {shape}.")
    require_memory(16 * n_samples * math.prod(shape), "This data set", "Ask for a smaller one.")
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))

    factors = [np.zeros((size, rank)) for size in shape]
    for factor in factors:
        for column in factor.T:
            rows = rng.permutation(len(column))[:n_active]
            column[rows] = rng.standard_normal(len(rows))
        factor /= np.linalg.norm(factor, axis=0)
    coef = np.sum([reduce(np.multiply.outer, [f[:, r] for f in factors]) for r in range(rank)], 0)

    X = _smooth_noise(rng, (n_samples, *shape), correlation)
    sites = rng.permutation(n_samples) % max(n_sites, 1)
    for site in range(n_sites):
        X[sites == site] += 0.5 * rng.standard_normal(shape)
    if symmetric:
        X, coef = (X + X.swapaxes(1, 2)) / math.sqrt(2), (coef + coef.swapaxes(0, 1)) / 2
        diagonal = np.arange(shape[0])
        X[:, diagonal, diagonal] = coef[diagonal, diagonal] = 0
    X = X.astype(dtype, copy=False)

    signal = X.reshape(n_samples, -1) @ coef.ravel()
    gain = math.sqrt(snr / (1 + snr)) / (signal.std() or 1)
    signal, coef, factors[0] = gain * signal, gain * coef, gain * factors[0]
    noise = rng.standard_normal(n_samples)
    noise /= noise.std() * math.sqrt(1 + snr)
    covariates = rng.standard_normal((n_samples, n_covariates))
    covariate_coef = rng.choice([-1, 1], n_covariates) / math.sqrt(max(n_covariates, 1))
    y = signal + covariates @ covariate_coef + noise
    if n_sites:
        y += rng.standard_normal(n_sites)[sites]
    return Bunch(
        X=X,
        y=y,
        coef=coef,
        factors=factors,
        signal=signal,
        covariates=covariates,
        covariate_coef=covariate_coef,
        sites=sites,
        ceiling=float(1 - noise.var() / y.var()),
    )


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], rho: float) -> np.ndarray:
    """Return standard normal entries that follow an AR(1) process along all axes but the first."""
    X = rng.standard_normal(shape)
    for axis in range(1, X.ndim) if rho else ():
        slices = np.moveaxis(X, axis, 0)
        for i in range(1, len(slices)):
            slices[i] = rho * slices[i - 1] + math.sqrt(1 - rho**2) * slices[i]
    return X


def load_serology() -> Bunch:
    """Load the COVID-19 serology tensor that ships with tensorly.

    It holds antibody measurements on 438 serum samples, for 6 antigens and 11 isotypes and
    receptors. Cite Zohar et al., Cell 183(6), 2020, and Tan et al., Molecular Systems Biology
    17(9), 2021.

    Returns
    -------
    data : Bunch
        ``X`` of shape (438, 6, 11); ``status``, the outcome as text; ``y``, the outcome from 0
        (negative) to 4 (deceased); the labels ``antigens`` and ``receptors``; and ``DESCR``.

    Examples
    --------
    >>> from skcr.datasets import load_serology
    >>> data = load_serology()
    >>> data.X.shape, data.antigens[:2]
    ((438, 6, 11), ['S', 'RBD'])
    """
    from tensorly.datasets import load_covid19_serology

    source = load_covid19_serology()
    status, antigens, receptors = source.ticks
    return Bunch(
        X=np.asarray(source.tensor),
        y=np.array([_SEVERITY.index(outcome) for outcome in status], float),
        status=np.asarray(status, str),
        antigens=list(antigens),
        receptors=list(receptors),
        DESCR=source.DESC,
    )
