"""The one working copy of X: samples last, centred and scaled, with each edge once."""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations

import numpy as np

from skcr._checks import examples, require_memory
from skcr._compile import kernel
from skcr._parallel import Map
from skcr.tensor.kernels import Tensor

# Up to this many numbers, float64 costs nothing. Beyond it float32 halves the time and the memory.
_SMALL = 2**16
# Matrices that were computed in float32 are symmetric, and constant on the diagonal, only to here.
_ROUNDING = 1e-6
_BLOCK = 2**20
_TINY = 1e-300  # an entry that varies less has no finite coefficient, and counts as constant
# In standard deviations. A sample with no weight may hold a fill value whose square would overflow.
_FARTHEST = 1e9


@dataclass(frozen=True)
class Design:
    """Row ``k`` of the data is ``(X[:, entries[k]] - loadings[k] @ covariates) / scales[k]``.

    Taking the covariates out of X changes no model, because every fold refits them unpenalised.
    Row 0 stands for the constant entries.
    """

    tensor: Tensor
    shape: tuple[int, ...]
    symmetric_modes: tuple[int, int] | None
    entries: np.ndarray
    scales: np.ndarray
    means: np.ndarray
    loadings: np.ndarray
    map: Map

    def gradients(self, vectors: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the inner product of every stored row with each of the vectors."""
        data = self.tensor.data
        out = np.empty((len(vectors), len(data)), data.dtype) if out is None else out
        self.map(lambda s: correlate(data, vectors, out, s.start, s.stop), blocks(*data.shape))
        return out

    def predict(self, coef: np.ndarray) -> np.ndarray:
        """Return each sample's sum of the stored rows, for each row of coefficients."""
        data = self.tensor.data
        runs = blocks(
            len(data), data.shape[1], least=256
        )  # or the partial sums would rival the data
        return reduce(np.add, self.map(lambda s: coef[..., s].astype(data.dtype) @ data[s], runs))

    def without_data(self) -> "Design":
        return replace(self, tensor=self.tensor._replace(data=np.empty((0, 0))))

    def spread(self, coef: np.ndarray) -> np.ndarray:
        """Share each stored row's coefficient among its entries, in the units of X."""
        shared = coef / self.scales
        if self.symmetric_modes:
            shared /= np.bincount(self.tensor.rows, minlength=len(coef)).clip(1)
        shared[0] = 0
        return shared[self.tensor.rows].reshape(self.shape)


def blocks(count: int, size: int, least: int = 1) -> list[slice]:
    """Cut ``count`` items of ``size`` numbers into equal runs that are quick and suit a cache."""
    runs = math.ceil(count / max(least, _BLOCK // size))
    step = math.ceil(count / (runs + runs % 2 * (runs > 1)))  # an even number suits two threads
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def make_tensor(data: np.ndarray, rows: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    """Describe stored rows to the kernels."""
    strides = [math.prod(shape[mode + 1 :]) for mode in range(len(shape))]
    return Tensor(data, rows, np.array(strides, np.int64), np.cumsum([0, *shape], dtype=np.int64))


def make_design(
    X: np.ndarray,
    shape: tuple[int, ...],
    weights: np.ndarray,
    basis: np.ndarray,
    symmetric: bool | str,
    entrywise: bool,
    n_folds: int,
    map: Map,
) -> Design:
    """Copy the tensor out of X, which is N-D or flat with the tensor first.

    ``weights`` sum to 1, and ``basis`` holds the centred covariates, orthonormal under them.
    """
    n_samples, size = len(X), math.prod(shape)
    dtype = np.dtype(np.float64 if n_samples * size <= _SMALL else np.float32)
    flat, columns = flat_view(X, shape)
    modes = _find_symmetry(flat, columns, np.flatnonzero(weights), symmetric, map)
    first = _mirror(shape, modes)
    stored = first == np.arange(size, dtype=np.uint32)
    entries = np.flatnonzero(np.r_[True, stored]).astype(np.uint32)
    entries[1:] -= 1
    rows = np.cumsum(stored, dtype=np.uint32)[first]
    sources = columns.ravel()[entries]
    del first, stored, columns

    # Beside the copy, each fold holds a contraction and its path for every row of every mode.
    row = n_samples * dtype.itemsize
    per_fold = sum(shape) * (row * (len(shape) > 1) + 500)
    require_memory(
        len(entries) * (row + 8 * len(basis) + 80) + (n_folds + 1) * per_fold,
        f"Fitting {n_samples:,} samples of shape {shape}",
        "Crop or downsample the tensors, or memory-map X to leave room for its working copy.",
    )
    data = np.empty((len(entries), n_samples), dtype)
    means, scales = np.empty((2, len(entries)))
    loadings = np.empty((len(entries), len(basis)))
    resolution = 2 * float(np.finfo(X.dtype if X.dtype.kind == "f" else float).eps)
    map(
        lambda s: _standardise(
            flat, sources[s], weights, basis, resolution, data[s], means[s], scales[s], loadings[s]
        ),
        blocks(*data.shape),
    )
    if not np.isfinite(scales).all():
        _refuse_non_finite(entries[~np.isfinite(scales)], shape)

    if modes:
        diagonal = np.diagonal(rows.reshape(shape), 0, *modes).ravel()
        scales[diagonal[scales[diagonal] <= _ROUNDING * np.abs(means[diagonal])]] = 0
    scales[0] = means[0] = loadings[0] = 0
    constant = scales == 0
    data[constant], rows[constant[rows]] = 0, 0
    if not entrywise and not constant.all():
        common = scales.max() * np.sqrt(np.mean((scales[~constant] / scales.max()) ** 2))
        data *= (scales / common).astype(dtype)[:, None]
        scales[:] = common
    scales[constant] = 1
    tensor = make_tensor(data, rows, shape)
    return Design(tensor, shape, modes, entries, scales, means, loadings, map)


def flat_view(X: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return X as a matrix, not copied whatever the order of its axes, and each entry's column."""
    columns: np.ndarray = np.arange(math.prod(shape), dtype=np.uint32)
    if X.ndim > 2:
        order = np.argsort([-stride for stride in X.strides[1:]], kind="stable")
        X = X.transpose(0, *(order + 1))
        columns = columns.reshape(X.shape[1:]).transpose(np.argsort(order))
    flat = X.reshape(len(X), -1).view(np.ndarray)
    flat.flags.writeable = False  # so that read-only input needs no kernels of its own
    return flat, columns.reshape(shape)


def _mirror(shape: tuple[int, ...], modes: tuple[int, int] | None) -> np.ndarray:
    """Return for each entry the first of itself and its mirror image."""
    index = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return (np.minimum(index, index.swapaxes(*modes)) if modes else index).ravel()


def _find_symmetry(
    flat: np.ndarray, columns: np.ndarray, samples: np.ndarray, symmetric: bool | str, map: Map
) -> tuple[int, int] | None:
    """Return the first pair of modes in which all these samples are symmetric."""

    def holds(modes: tuple[int, int]) -> bool:
        mirrored = columns.swapaxes(*modes)
        above = columns < mirrored
        sums = partial(_asymmetry, flat, columns[above], mirrored[above], samples[-1])
        gap, variation = sums(samples[:2]).sum(axis=1)
        if not gap <= variation / 100:  # most data are told apart at once
            return False
        gaps, variations = np.add(*map(sums, np.array_split(samples, 2)))
        # Each gap is weighed against how its own entry varies, which no offset or unit changes.
        return bool((gaps <= 100 * _ROUNDING * variations).all())

    shape = columns.shape
    for a, b in combinations(range(len(shape)), 2) if symmetric else ():
        if shape[a] == shape[b] > 1 and holds((a, b)):
            return a, b
    if symmetric is True:
        raise ValueError(
            f"symmetric=True, but the samples, of shape {shape}, are not finite and symmetric in "
            "any two modes. Average each matrix with its transpose, or use symmetric='auto'."
        )
    return None


def _refuse_non_finite(entries: np.ndarray, shape: tuple[int, ...]) -> None:
    index = np.array(np.unravel_index(np.unique(entries), shape))
    for a, b in combinations(range(len(shape)), 2):
        if shape[a] == shape[b] > 1 and (index[a] == index[b]).all():
            raise ValueError(
                "X contains infinity or NaN on the diagonal, as after a Fisher z transform. "
                "Set the diagonal to 0: a constant diagonal is ignored."
            )
    raise ValueError(
        f"X contains NaN or infinity in {index.shape[1]:,} of its "
        f"entries: {examples(tuple(map(int, i)) for i in index.T)}. Impute them inside a Pipeline, "
        "or drop the samples."
    )


@kernel
def correlate(
    data: np.ndarray, vectors: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Set ``out[:, start:stop] = vectors @ data[start:stop].T``, reading the data once."""
    # Three rows meet three vectors, so that the loads keep up with the arithmetic. The rows lie
    # far apart, which suits the prefetcher. At the edges a row or a vector is done twice.
    third, last, zero = (stop - start + 2) // 3, len(vectors) - 1, data.dtype.type(0)
    for p in range(start, start + third):
        q, r = min(p + third, stop - 1), min(p + 2 * third, stop - 1)
        a, b, c = data[p], data[q], data[r]
        for k in range(0, len(vectors), 3):
            m, n = min(k + 1, last), min(k + 2, last)
            u, v, w = vectors[k], vectors[m], vectors[n]
            au = av = aw = bu = bv = bw = cu = cv = cw = zero
            for i in range(a.size):
                au, av, aw = au + a[i] * u[i], av + a[i] * v[i], aw + a[i] * w[i]
                bu, bv, bw = bu + b[i] * u[i], bv + b[i] * v[i], bw + b[i] * w[i]
                cu, cv, cw = cu + c[i] * u[i], cv + c[i] * v[i], cw + c[i] * w[i]
            out[k, p], out[m, p], out[n, p] = au, av, aw
            out[k, q], out[m, q], out[n, q] = bu, bv, bw
            out[k, r], out[m, r], out[n, r] = cu, cv, cw


@kernel
def _asymmetry(
    X: np.ndarray, a: np.ndarray, b: np.ndarray, anchor: int, samples: np.ndarray
) -> np.ndarray:
    """Sum how far columns ``a`` are from columns ``b``, and from their values in the anchor."""
    sums, last = np.zeros((3, a.size)), X[anchor]
    gaps, variations, origins = sums[0], sums[1], sums[2]
    for k in range(a.size):
        origins[k] = last[a[k]]
    row = np.empty(X.shape[1], X.dtype)
    for sample in samples:
        source = X[sample]
        for k in range(row.size):  # reading in order first is quicker than jumping about in X
            row[k] = source[k]
        for k in range(a.size):
            value = np.float64(row[a[k]])
            gaps[k] += abs(value - np.float64(row[b[k]]))
            variations[k] += abs(value - origins[k])
    return sums[:2]


@kernel
def _standardise(
    X: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    basis: np.ndarray,
    resolution: float,
    out: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    loadings: np.ndarray,
) -> None:
    """Fill a row of ``out`` from each column, in tiles that use whole cache lines of X."""
    n_samples, width = len(X), 32
    tile = np.empty((width, n_samples + 1))
    anchor = 0
    while weights[anchor] == 0:
        anchor += 1
    for first in range(0, columns.size, width):
        run = columns[first : first + width]
        for sample in range(n_samples):
            row = X[sample]
            for k in range(run.size):
                tile[k, sample] = row[run[k]]
        for k in range(run.size):
            values, target, j = tile[k], out[first + k], first + k
            origin, mean, size, variance = values[anchor], 0.0, 0.0, 0.0
            for i in range(n_samples):
                values[i] -= origin  # a constant column is now exactly zero
            for i in range(n_samples):
                mean += weights[i] * values[i]
                size += weights[i] * abs(values[i])
            # In units of its own size, no column is too large or too small to square.
            unit = 1 / size if size > _TINY else 0.0
            for i in range(n_samples):
                values[i] = (values[i] - mean) * unit
            for i in range(n_samples):
                variance += weights[i] * values[i] * values[i]
            for c in range(len(basis)):
                covariate, loading = basis[c], 0.0
                for i in range(n_samples):
                    loading += weights[i] * covariate[i] * values[i]
                for i in range(n_samples):
                    values[i] -= loading * covariate[i]
                loadings[j, c] = loading * size
            means[j], scales[j] = origin + mean, math.sqrt(variance) * size
            if scales[j] <= resolution * abs(origin) < math.inf:
                scales[j] = 0
            shrink = size / scales[j] if scales[j] > 0 else 0.0
            for i in range(n_samples):
                target[i] = min(max(values[i] * shrink, -_FARTHEST), _FARTHEST)
