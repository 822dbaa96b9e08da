"""Conjugate gradients in three passes per iteration. system.py describes the memory layout.

The system is ``D - L - U - C``: its diagonal, the edges and links to earlier and to later rows, and
the coupling. A center's rows count as later than those of its auxiliary networks. The
preconditioner is symmetric Gauss-Seidel, ``(D - L) D^-1 (D - U)``. In Eisenstat's form its two
sweeps also yield the product with the system, so an iteration reads each edge only once. With
``r = (D - L)^-1 residual``:

    back      s = r + momentum s;  p = s + U p / D
    couple    pull = C p                            p'(system)p = p'D(2 s - p) - p'pull
    forward   u = s - p + (L u - pull) / D;  r -= step (p + u);  x += step p

Each lane has its own coefficients and sums, so independent problems can share a tile.
"""

from typing import Any

import numpy as np

from skcr._compile import kernel
from skcr.ranking.lanes import claim, fill, load, prefetch, share, store, transpose, width_of, zeros
from skcr.ranking.state import (
    BACK,
    COUPLE,
    DONE,
    FINISHED,
    FORWARD,
    N_ITER,
    PASS,
    TAKEN,
    Array,
    Goal,
    Operator,
    Progress,
    Vectors,
)
from skcr.ranking.topology import LANES

_AHEAD = 12 * LANES  # the processor's own prefetching falls behind among the gathers


@kernel
def iterate(
    operator: Operator, vectors: Vectors, goal: Goal, progress: Progress,
    scratch: Array, n_threads: int, n_passes: int,
) -> None:  # fmt: skip
    """Take pieces of a pass until none is left. The last thread to finish sets up the next pass.

    Several threads must each be asked for one pass. A lone thread can go on for many.
    """
    counters, factor, sums, x = progress.counters, progress.factor, progress.sums, vectors.x
    for _ in range(n_passes):
        mode = counters[PASS]
        if mode == DONE:
            return
        n_pieces = len(progress.pulled) if mode == COUPLE else len(progress.order)
        while True:
            piece = claim(counters, TAKEN)
            if piece >= n_pieces:
                break
            if mode == COUPLE:
                _couple(piece, operator, vectors, progress.busy, scratch, progress.pulled)
            elif progress.busy[progress.order[piece]]:
                tile = progress.order[piece]
                width = operator.tiles.width[tile]
                if width == 16:
                    _sweep(zeros(x, 16), tile, operator, vectors, mode, factor, sums)
                elif width == 8:
                    _sweep(zeros(x, 8), tile, operator, vectors, mode, factor, sums)
                elif width == 4:
                    _sweep(zeros(x, 4), tile, operator, vectors, mode, factor, sums)
                else:
                    _sweep(zeros(x, 1), tile, operator, vectors, mode, factor, sums)
        if claim(counters, FINISHED) == n_threads - 1:
            counters[TAKEN] = counters[FINISHED] = 0
            counters[PASS] = _advance(mode, goal, progress)


@kernel
def _advance(mode: int, goal: Goal, progress: Progress) -> int:
    """Turn a pass's sums into the factors of the next, stop finished problems, and name it."""
    counters, active, underflowed, energy, _, busy, factor, sums, pulled = progress
    if mode < COUPLE and len(pulled):
        return COUPLE
    total, roughness = np.zeros(len(active)), np.zeros(len(active))
    for column, lane in enumerate(goal.lane):
        total[goal.problem[column]] += sums[0, lane]
        roughness[goal.problem[column]] += sums[1, lane] > goal.error[column]
        for part in range(len(pulled) if mode == COUPLE else 0):
            for at in range(column * LANES, (column + 1) * LANES):
                total[goal.problem[column]] -= pulled[part, at]
                pulled[part, at] = 0
    if mode != FORWARD and counters[N_ITER] == 0:
        return FORWARD  # one whole step leads from zero to the warm start
    n_active = 0
    for problem in range(len(active)):
        # The step is energy over curvature. The momentum is the new energy over the old.
        top, bottom = energy[problem], total[problem]
        if mode == FORWARD and active[problem]:
            top, bottom = bottom, top
            energy[problem] = top
            unfinished = roughness[problem] > 0 or not top <= goal.energy[problem]  # or NaN
            underflowed[problem] = unfinished and top <= goal.floor[problem]
            active[problem] = unfinished and not underflowed[problem]
        total[problem] = top / bottom if active[problem] and bottom > 0 else 0
        n_active += active[problem]
    for tile in range(len(busy)):
        busy[tile] = False
    for column, lane in enumerate(goal.lane):
        factor[lane] = total[goal.problem[column]]
        busy[lane // LANES] |= active[goal.problem[column]]
    if mode != FORWARD:
        return FORWARD
    if n_active == 0 or counters[N_ITER] == goal.max_iter:
        return DONE
    counters[N_ITER] += 1
    return BACK


@kernel
def _sweep(
    zero: Any, tile: int, operator: Operator, vectors: Vectors,
    mode: int, factor: Array, sums: Array,
) -> None:  # fmt: skip
    tiles, topology, diagonal, links, _, c = operator
    x, r, s, p, pull = vectors
    indptr, indices, weights = topology.earlier if mode == FORWARD else topology.later
    width, lanes, n_slots = width_of(zero), tile * LANES, tiles.graphs.shape[1]
    center_start, center_row = tiles.start[tile, 0], topology.row_of[tiles.graphs[tile, 0]]
    gene_of, scale, total, error = topology.gene_of, load(zero, factor, lanes), zero, zero
    for turn in range(n_slots):
        slot = n_slots - 1 - turn if mode == FORWARD else turn
        graph, start = tiles.graphs[tile, slot], tiles.start[tile, slot]
        if graph < 0:
            continue
        own = load(zero, diagonal, (tile * n_slots + slot) * LANES)
        link = load(zero, links, (tile * n_slots + slot) * LANES)
        inverse, part = fill(zero, 1) / own, zero
        damping = fill(zero, c) * inverse
        first, last = topology.first_row[graph], topology.first_row[graph + 1]
        if mode == FORWARD:
            for row in range(np.uint64(first), np.uint64(last)):
                at = start + (np.int64(row) - first) * width
                prefetch(p, at + _AHEAD)
                prefetch(r, at + _AHEAD)
                prefetch(s, at + _AHEAD)
                here = load(zero, p, at)
                u = load(zero, s, at) - here
                u = u + damping * _row_sum(zero, indptr, indices, weights, row, p, start)
                if slot == 0:
                    prefetch(x, at + _AHEAD)
                    prefetch(pull, at + _AHEAD)
                    u = u - inverse * load(zero, pull, at)
                    store(zero, pull, at)
                else:
                    twin = center_start + center_row[np.uint32(gene_of[row])] * width
                    store(load(zero, pull, twin) - link * u, pull, twin)
                store(u, p, at)
                residual = load(zero, r, at) - scale * (here + u)
                store(residual, r, at)
                part = part + residual * residual
                if at < x.size:
                    score = load(zero, x, at) + scale * here
                    store(score, x, at)
                    if slot == 0:
                        error = error + share(residual, score)
        else:
            for back in range(last - first):
                at = start + (last - first - 1 - back) * width
                prefetch(p, at - _AHEAD)
                prefetch(r, at - _AHEAD)
                prefetch(s, at - _AHEAD)
                edges = np.uint64(first + back)
                inflow = damping * _row_sum(zero, indptr, indices, weights, edges, p, start)
                if slot > 0:
                    gene = gene_of[np.uint64(last - 1 - back)]
                    twin = center_start + center_row[np.uint32(gene)] * width
                    inflow = inflow + link * inverse * load(zero, p, twin)
                if mode == BACK:
                    direction = load(zero, r, at) + scale * load(zero, s, at)
                    store(direction + inflow, p, at)
                else:
                    direction = load(zero, s, at) + load(zero, p, at) - inflow
                store(direction, s, at)
                part = part + (direction + inflow) * (direction - inflow)
        total = total + own * part
    store(total, sums[0], lanes)
    store(error, sums[1], lanes)


@kernel
def _row_sum(
    zero: Any, indptr: Array, indices: Array, weights: Array, row: Any, block: Array, start: int
) -> Any:
    # Four sums at once hide the latency of a multiply-add.
    a = b = c = d = zero
    width, one = width_of(zero), np.uint64(1)
    for i in range(indptr[row], indptr[row + one], np.uint64(4)):
        j, k, m = i + one, i + one + one, i + one + one + one
        a = a + fill(zero, weights[i]) * load(zero, block, start + indices[i] * width)
        b = b + fill(zero, weights[j]) * load(zero, block, start + indices[j] * width)
        c = c + fill(zero, weights[k]) * load(zero, block, start + indices[k] * width)
        d = d + fill(zero, weights[m]) * load(zero, block, start + indices[m] * width)
    return (a + b) + (c + d)


@kernel
def _couple(
    part: int, operator: Operator, vectors: Vectors, busy: Array, scratch: Array, pulled: Array
) -> None:
    """Set ``pull = C p`` on one part of the genes, and sum ``p pull`` by column and lane.

    Each block of genes is transposed, so that genes fill the lanes and columns are the rows.
    """
    tiles, p, pull = operator.tiles, vectors.p, vectors.pull
    genes, row_of = operator.topology.center_genes, operator.topology.row_of
    indptr, indices, weights = operator.coupling
    zero, turned, pulls, sums = zeros(p, LANES), scratch[0], scratch[1], pulled[part]
    widths, homes, n_blocks = tiles.width, tiles.columns, genes.size // LANES
    places = np.empty((widths.size, LANES), np.int64)
    for block in range(part * n_blocks // len(pulled), (part + 1) * n_blocks // len(pulled)):
        for tile in range(widths.size):
            if not busy[tile]:
                continue
            graph, start, width = tiles.graphs[tile, 0], tiles.start[tile, 0], widths[tile]
            for k in range(LANES):
                places[tile, k] = start + row_of[graph, np.uint64(genes[block * LANES + k])] * width
            if width == LANES:
                transpose(zero, p, places[tile], 1, turned, homes[tile], LANES)
                for k in range(LANES):
                    prefetch(p, places[tile, k] + LANES * LANES)
                    prefetch(pull, places[tile, k])
            else:
                for lane in range(width):
                    home = homes[tile, lane] * LANES
                    for k in range(LANES):
                        turned[np.uint64(home + k)] = p[np.uint64(places[tile, k] + lane)]
        for tile in range(widths.size):
            if not busy[tile]:
                continue
            for lane in range(widths[tile]):
                column = homes[tile, lane]
                if column < indptr.size - 1:
                    inflow = _row_sum(zero, indptr, indices, weights, np.uint64(column), turned, 0)
                    at = column * LANES
                    store(inflow, pulls, at)
                    store(load(zero, sums, at) + load(zero, turned, at) * inflow, sums, at)
            if widths[tile] == LANES:
                transpose(zero, pulls, homes[tile], LANES, pull, places[tile], 1)
            else:
                for lane in range(widths[tile]):
                    home = homes[tile, lane] * LANES
                    for k in range(LANES):
                        pull[np.uint64(places[tile, k] + lane)] = pulls[np.uint64(home + k)]
