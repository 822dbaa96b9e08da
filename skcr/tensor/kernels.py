"""The compiled loops that fit one unit-rank tensor.

A component is one vector, ``factors``, that holds its unnormalised factors end to end. ``Z`` has a
row for each of those entries: the data contracted with the other modes' factors. No loop here
passes over the whole tensor, because contractions visit non-zero entries only.
"""

import math
from typing import NamedTuple

import numpy as np

from skcr._compile import kernel


class Tensor(NamedTuple):
    """The samples of a tensor, stored by entry."""

    data: np.ndarray  # (stored entries, samples); row 0 is zero, for the entries that are ignored
    rows: np.ndarray  # the row of each entry, in C order; mirrored entries share one
    strides: np.ndarray  # of each mode, in entries
    bounds: np.ndarray  # mode n owns factors[bounds[n] : bounds[n + 1]]


class Fit(NamedTuple):
    """One weighted least-squares problem. Held-out samples have weight 0, and residuals too."""

    weights: np.ndarray
    basis: np.ndarray  # (columns, samples): the unpenalised columns, orthonormal under the weights
    residual: np.ndarray  # kept orthogonal to the basis, which refits those columns


@kernel
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = a.dtype.type(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel
def _weighted_dot(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    total = a.dtype.type(0)
    for i in range(a.size):
        total += a[i] * b[i] * weights[i]
    return total


@kernel
def _add(out: np.ndarray, scale: float, a: np.ndarray) -> None:
    narrow = out.dtype.type(scale)
    for i in range(out.size):
        out[i] += narrow * a[i]


@kernel
def squared_error(residual: np.ndarray, weights: np.ndarray) -> float:
    return _weighted_dot(residual, residual, weights)


@kernel
def project(fit: Fit) -> None:
    """Refit the unpenalised columns."""
    for k in range(len(fit.basis)):
        _add(fit.residual, -_weighted_dot(fit.basis[k], fit.residual, fit.weights), fit.basis[k])


@kernel
def support(
    tensor: Tensor, factors: np.ndarray, skip: int, also_skip: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat positions and values of the non-zero entries of the factors' product."""
    count = 1
    for mode in range(tensor.strides.size):
        if mode != skip and mode != also_skip:
            active = 0
            for i in range(tensor.bounds[mode], tensor.bounds[mode + 1]):
                active += factors[i] != 0
            count *= active
    positions, values = np.empty(count, np.int64), np.empty(count, np.float64)
    if count == 0:
        return positions, values
    positions[0], values[0], done = 0, 1.0, 1
    for mode in range(tensor.strides.size - 1, -1, -1):
        if mode in (skip, also_skip):
            continue
        first, end, head = tensor.bounds[mode], done, -1
        for i in range(first, tensor.bounds[mode + 1]):
            if factors[i] != 0 and head < 0:
                head = i  # its products overwrite their own source, so they come last
            elif factors[i] != 0:
                for k in range(done):
                    positions[end] = positions[k] + (i - first) * tensor.strides[mode]
                    values[end] = values[k] * factors[i]
                    end += 1
        for k in range(done):
            positions[k] += (head - first) * tensor.strides[mode]
            values[k] *= factors[head]
        done = end
    return positions, values


@kernel
def gather(
    tensor: Tensor,
    origin: int,
    stride: int,
    positions: np.ndarray,
    values: np.ndarray,
    Z: np.ndarray,
) -> None:
    """Add the entries at ``origin + j * stride + positions``, times the values, to ``Z[j]``."""
    data, rows, narrow = tensor.data, tensor.rows, Z.dtype.type
    whole = positions.size - positions.size % 4
    for j in range(len(Z)):
        out, start = Z[j], origin + j * stride
        for k in range(0, whole, 4):  # four streams at once hide the memory's latency
            a, b = data[rows[start + positions[k]]], data[rows[start + positions[k + 1]]]
            c, d = data[rows[start + positions[k + 2]]], data[rows[start + positions[k + 3]]]
            p, q = narrow(values[k]), narrow(values[k + 1])
            r, s = narrow(values[k + 2]), narrow(values[k + 3])
            for i in range(out.size):
                out[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
        for k in range(whole, positions.size):
            _add(out, values[k], data[rows[start + positions[k]]])


@kernel
def contract(
    tensor: Tensor, factors: np.ndarray, mode: int, active_only: bool, Z: np.ndarray
) -> None:
    """Compute one mode's rows of Z."""
    if tensor.strides.size == 1:
        return  # Z is the data
    positions, values = support(tensor, factors, mode, mode)
    first, stride = tensor.bounds[mode], tensor.strides[mode]
    for i in range(first, tensor.bounds[mode + 1]):
        if factors[i] != 0 or not active_only:
            z = Z[i]
            for k in range(z.size):
                z[k] = 0
            gather(tensor, (i - first) * stride, stride, positions, values, Z[i : i + 1])


@kernel
def other_norms(tensor: Tensor, factors: np.ndarray, skip: int) -> tuple[float, float]:
    """Return the l1 norm and the squared l2 norm of the product of the other modes' factors."""
    l1, l2 = 1.0, 1.0
    for mode in range(tensor.strides.size):
        if mode != skip:
            absolute, square = 0.0, 0.0
            for i in range(tensor.bounds[mode], tensor.bounds[mode + 1]):
                absolute += abs(factors[i])
                square += factors[i] ** 2
            l1, l2 = l1 * absolute, l2 * square
    return l1, l2


@kernel
def stagewise(
    tensor: Tensor,
    fit: Fit,
    factors: np.ndarray,
    Z: np.ndarray,
    penalty: float,
    floor: float,
    step_size: float,
    alpha: float,
    tol: float,
    max_steps: int,
) -> tuple[float, int, bool]:
    """Walk the path until a step would take the penalty below ``floor``.

    Return the penalty, the number of steps taken and whether the path has ended for good.

    With one mode Z is all the data, so only the first step and the decision to stop read every
    row. The steps between choose among the rows whose slope was then near ``floor``.
    """
    bounds, n_modes = tensor.bounds, tensor.strides.size
    pull, near = np.empty_like(fit.residual), np.empty(factors.size, np.bool_)
    step, everyone = 0, True
    while step < max_steps:
        for k in range(pull.size):
            pull[k] = fit.weights[k] * fit.residual[k]
        # The best shrinking move and the best of all, as (rise of J, mode, entry, change, length).
        # A move that stops at zero saves less penalty, so shrinking ones compete net of it.
        back = best = (math.inf, 0, 0, 0.0, 0.0)
        for mode in range(n_modes):
            l1, l2 = other_norms(tensor, factors, mode)
            full = step_size / l1
            for i in range(bounds[mode], bounds[mode + 1]):
                if not (everyone or near[i]):
                    continue
                slope = 2 * (alpha * l2 * factors[i] - _dot(Z[i], pull))
                if everyone:
                    near[i] = factors[i] != 0 or abs(slope) >= 0.8 * floor
                if factors[i] == 0 and -abs(slope) * full >= min(best[0], 0.0):
                    continue  # it cannot win, whatever its curvature
                bend = _weighted_dot(Z[i], Z[i], fit.weights) + alpha * l2
                change = math.copysign(full, factors[i] if factors[i] != 0 else -slope)
                rise = change * (slope + change * bend)
                if rise < best[0]:
                    best = (rise, mode, i, change, step_size)
                if factors[i] != 0:
                    # The slack keeps rounding from leaving a speck where there should be a zero.
                    change = -factors[i] if abs(factors[i]) < full * (1 + 1e-9) else -change
                    rise = change * (slope + change * bend)
                    move = (rise, mode, i, change, abs(change) * l1)
                    if rise - penalty * move[4] < back[0] - penalty * back[4]:
                        back = move
                    if rise < best[0]:
                        best = move
        if back[0] <= penalty * back[4] - tol:
            best, lowered = back, penalty
        else:
            lowered = min(penalty, (-best[0] - tol) / best[4])
        _, mode, entry, change, _ = best
        remaining = 0
        for i in range(bounds[mode], bounds[mode + 1]):
            remaining += factors[i] + (change if i == entry else 0.0) != 0
        if lowered < floor or remaining == 0:
            if everyone:
                return penalty, step, lowered < 0 or remaining == 0
            everyone = True
            continue

        penalty, step, everyone = lowered, step + 1, n_modes > 1
        factors[entry] += change
        _add(fit.residual, -change, Z[entry])
        project(fit)
        origin = (entry - bounds[mode]) * tensor.strides[mode]
        for other in range(n_modes):
            if other != mode:
                positions, values = support(tensor, factors, mode, other)
                for k in range(values.size):
                    values[k] *= change
                block = Z[bounds[other] : bounds[other + 1]]
                gather(tensor, origin, tensor.strides[other], positions, values, block)
    return penalty, max_steps, False


@kernel
def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the ``count`` largest magnitudes, largest first."""
    top = np.empty(min(count, values.size), np.int64)
    least = -1.0
    for i in range(values.size):
        size = abs(values[i])
        if size > least:
            k = min(i, top.size - 1)
            while k > 0 and size > abs(values[top[k - 1]]):
                top[k] = top[k - 1]
                k -= 1
            top[k] = i
            if i >= top.size - 1:
                least = abs(values[top[-1]])
    return top


@kernel
def climb(
    tensor: Tensor, gradient: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Turn each start into a sparse unit-rank block that matches the gradient; return the matches.

    This is a power iteration that keeps ``sizes[k]`` entries of each factor in its k-th round. It
    never reads the samples, so many starts cost less than one fit.
    """
    bounds, n_modes = tensor.bounds, tensor.strides.size
    matches = np.empty(len(starts))
    for start in range(len(starts)):
        for turn in range(sizes.size * n_modes):
            mode, size = (start + turn) % n_modes, sizes[turn // n_modes]
            positions, values = support(tensor, starts[start], mode, mode)
            factor = starts[start, bounds[mode] : bounds[mode + 1]]
            for i in range(factor.size):
                origin, total = i * tensor.strides[mode], 0.0
                for k in range(positions.size):
                    total += values[k] * gradient[tensor.rows[np.uint64(origin + positions[k])]]
                factor[i] = total
            top = largest(factor, size + 1)
            cut = abs(factor[top[-1]]) if top.size > size else 0.0
            square, match = 1e-300, 0.0
            for i in range(factor.size):
                value = factor[i]
                factor[i] = value - math.copysign(cut / 2, value) if abs(value) > cut else 0.0
                square += factor[i] ** 2
                match += factor[i] * value
            for i in range(factor.size):
                factor[i] /= math.sqrt(square)
            matches[start] = match / math.sqrt(square)
    return matches


@kernel
def descend(
    Z: np.ndarray,
    members: np.ndarray,
    fit: Fit,
    coef: np.ndarray,
    l1: float,
    l2: float,
    tol: float,
    max_sweeps: int,
) -> tuple[float, float]:
    """Fit an elastic net by coordinate descent, with ``coef[k]`` for the row ``members[k]`` of Z.

    Return the gains of the first sweep and of the last.
    """
    curvature, order = np.empty(members.size), np.empty(members.size, np.int64)
    for k in range(members.size):
        order[k] = k
    first_gain, gain, everyone, state = 0.0, 0.0, True, 1
    for sweep in range(max_sweeps):
        gain = 0.0
        for place in range(members.size):
            # A fixed order crawls when the rows share a global signal, so shuffle each sweep.
            state = state * 48271 & 0xFFFFFFFF
            other = place + (state * (members.size - place) >> 32)
            k = order[other]
            order[other], order[place] = order[place], k
            if coef[k] == 0 and not everyone:
                continue
            z = Z[members[k]]
            if sweep == 0:
                curvature[k] = _weighted_dot(z, z, fit.weights)
            pull = _weighted_dot(z, fit.residual, fit.weights) + curvature[k] * coef[k]
            excess = abs(pull) - l1 / 2
            new = math.copysign(excess, pull) / (curvature[k] + l2) if excess > 0 else 0.0
            if new != coef[k]:
                gain += (new - coef[k]) ** 2 * (curvature[k] + l2)
                _add(fit.residual, coef[k] - new, z)
                coef[k] = new
        project(fit)
        first_gain = gain if sweep == 0 else first_gain
        if everyone and gain <= tol:
            break
        everyone = gain <= tol or sweep % 4 == 3
    return first_gain, gain


@kernel
def relax(
    tensor: Tensor,
    fit: Fit,
    belief: np.ndarray,
    Z: np.ndarray,
    precision: float,
    schedule: np.ndarray,
    least: float,
) -> float:
    """Refit a component by mean-field updates under a spike-and-slab prior on each factor.

    The rows of ``belief`` are each entry's mean, variance and chance of being non-zero; one whose
    chance is under ``least`` is set to zero. ``schedule`` says for each sweep whether it visits the
    non-zero entries only. Return what the component costs in evidence, in nats.
    """
    bounds, n_modes = tensor.bounds, tensor.strides.size
    means, variances, chances = belief[0], belief[1], belief[2]
    total_weight, cost = 0.0, 0.0
    for weight in fit.weights:
        total_weight += weight
    for turn in range(schedule.size * n_modes):
        mode, active_only = turn % n_modes, schedule[turn // n_modes]
        others, energy, count = 1.0, 0.0, 0.0
        for other in range(n_modes):
            # Summed into an array, the order of the additions would depend on where it lies.
            total, expected = 0.0, 0.0
            for i in range(bounds[other], bounds[other + 1]):
                total += means[i] ** 2 + variances[i]
                expected += chances[i]
            if other == mode:
                energy, count = total, expected
            else:
                others *= total
        certain = other_norms(tensor, means, mode)[1]
        if certain == 0 or energy == 0:
            return 0.0
        # Doubt about the other factors acts as a ridge, which makes spurious components fade.
        doubt = (others - certain) * total_weight
        share = (count + 1) / (bounds[mode + 1] - bounds[mode] + 2)
        slab, log_in, log_out = energy / count, math.log(share), math.log(1 - share)

        contract(tensor, means, mode, active_only, Z)
        cost = 0.0 if mode == 0 else cost
        for i in range(bounds[mode], bounds[mode + 1]):
            if active_only and means[i] == 0:
                cost -= log_out
                continue
            curvature = _weighted_dot(Z[i], Z[i], fit.weights)
            pull = _weighted_dot(Z[i], fit.residual, fit.weights) + curvature * means[i]
            variance = 1 / (precision * (curvature + doubt) + 1 / slab)
            mean, narrowing = variance * precision * pull, math.log(slab / variance)
            odds = log_in - log_out + (mean**2 / variance - narrowing) / 2
            chances[i] = chance = min(1 / (1 + math.exp(-odds)), 1 - 1e-12)
            square = variance + mean**2
            variances[i] = chance * square - (chance * mean) ** 2
            new = chance * mean if chance > least else 0.0
            if new != means[i]:
                _add(fit.residual, means[i] - new, Z[i])
                means[i] = new
            if new == 0:
                cost -= log_out
                continue
            cost += chance * (math.log(chance) - log_in + (narrowing + square / slab - 1) / 2)
            cost += (1 - chance) * (math.log(1 - chance) - log_out)
            if mode == n_modes - 1:  # the expected loss beyond that of the means
                cost += precision / 2 * (chance * square * (curvature + doubt) - new**2 * curvature)
        project(fit)
    return cost
