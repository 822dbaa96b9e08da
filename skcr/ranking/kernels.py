"""The three passes of a conjugate-gradient iteration. system.py describes the memory layout.

The system is ``D - L - U - C``: its diagonal, the edges and links to earlier and to later rows, and
the coupling. A center's rows count as later than those of its auxiliary networks. The
preconditioner is symmetric Gauss-Seidel, ``(D - L) D^-1 (D - U)``. In Eisenstat's form its two
sweeps also yield the product with the system, so an iteration reads each edge only once. With
``r = (D - L)^-1 residual``:

    sweep_back      s = r + momentum s;  p = s + U p / D
    couple          pull = C p                            p'(system)p = p'D(2 s - p) - p'pull
    sweep_forward   u = s - p + (L u - pull) / D;  r -= step (p + u);  x += step p

Each lane has its own coefficients and sums, so independent problems can share a tile.
"""

from typing import Any, NamedTuple

import numpy as np

from skcr._compile import kernel
from skcr.ranking.lanes import fill, load, prefetch, share, store, transpose, width_of, zeros
from skcr.ranking.system import Tiles
from skcr.ranking.topology import LANES, Rows, Topology

Array = np.ndarray


class Operator(NamedTuple):
    tiles: Tiles
    topology: Topology
    diagonal: Array  # (tiles, slots, LANES)
    links: Array  # (tiles, slots, LANES)
    c: Any


class Vectors(NamedTuple):
    x: Array  # may end after the centers, where the other slots' scores are not wanted
    r: Array
    s: Array
    p: Array  # the forward sweep overwrites it with u
    pull: Array  # the centers only


@kernel
def sweep(
    todo: Array, operator: Operator, vectors: Vectors, mode: int, factor: Array, sums: Array
) -> None:
    """Sweep these tiles in one of the modes below, with each lane's momentum or step."""
    x = vectors.x
    for tile in todo:
        width = operator.tiles.width[tile]
        if width == 16:
            _sweep(zeros(x, 16), tile, operator, vectors, mode, factor, sums)
        elif width == 8:
            _sweep(zeros(x, 8), tile, operator, vectors, mode, factor, sums)
        elif width == 4:
            _sweep(zeros(x, 4), tile, operator, vectors, mode, factor, sums)
        else:
            _sweep(zeros(x, 1), tile, operator, vectors, mode, factor, sums)


BACK = 0  # sums p'D(2 s - p)
BACK_FROM_P = 1  # finds the s of a given p instead, for a warm start
FORWARD = 2  # sums r'D r, and r / x over the center


@kernel
def _sweep(
    zero: Any, tile: int, operator: Operator, vectors: Vectors,
    mode: int, factor: Array, sums: Array,
) -> None:  # fmt: skip
    tiles, topology, diagonal, links, c = operator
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
                here = load(zero, p, at)
                u = load(zero, s, at) - here
                u = u + damping * _row_sum(zero, indptr, indices, weights, row, p, start)
                if slot == 0:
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
                    direction = load(zero, p, at) - inflow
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
def couple(
    blocks: Array, genes: Array, tiles: Tiles, row_of: Array, coupling: Rows,
    p: Array, pull: Array, scratch: Array, by_part: Array,
) -> None:  # fmt: skip
    """Set ``pull = C p`` on these blocks of genes, and sum ``p pull`` by part, column and lane.

    Each block is transposed, so that genes fill the lanes and columns are the rows.
    """
    zero = zeros(p, LANES)
    indptr, indices, weights = coupling
    turned, pulls = scratch[0], scratch[1]
    widths, homes = tiles.width, tiles.columns
    places = np.empty((widths.size, LANES), np.int64)
    for block in blocks:
        sums = by_part[block * len(by_part) // genes.size]
        for tile in range(widths.size):
            graph, start, width = tiles.graphs[tile, 0], tiles.start[tile, 0], widths[tile]
            for k in range(LANES):
                places[tile, k] = start + row_of[graph, np.uint64(genes[block + k])] * width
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
        for column in range(np.uint64(indptr.size - 1)):
            at = np.int64(column) * LANES
            inflow = _row_sum(zero, indptr, indices, weights, column, turned, 0)
            store(inflow, pulls, at)
            store(load(zero, sums, at) + load(zero, turned, at) * inflow, sums, at)
        for tile in range(widths.size):
            if widths[tile] == LANES:
                transpose(zero, pulls, homes[tile], LANES, pull, places[tile], 1)
            else:
                for lane in range(widths[tile]):
                    home = homes[tile, lane] * LANES
                    for k in range(LANES):
                        pull[np.uint64(places[tile, k] + lane)] = pulls[np.uint64(home + k)]
