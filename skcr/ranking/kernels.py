"""The passes over memory that one conjugate-gradient iteration makes. system.py has the layout.

Each lane has its own coefficients and sums, so independent problems can share a tile.
"""

from typing import Any

import numpy as np

from skcr._compile import kernel
from skcr.ranking.lanes import fill, load, share, store, transpose, width_of, zeros
from skcr.ranking.system import Tiles
from skcr.ranking.topology import LANES, Rows, Topology

Array = np.ndarray


@kernel
def take_step(
    todo: Array, tiles: Tiles, diagonal: Array, step: Array,
    x: Array, r: Array, p: Array, q: Array, energy: Array, error: Array,
) -> None:  # fmt: skip
    """Set ``x += step p`` and ``r -= step q``; sum ``r r / diagonal`` and the centers' ``r / x``.

    ``x`` may end after the centers, where the other slots' scores are not wanted.
    """
    zero = zeros(x, LANES)
    for tile in todo:
        length, tile_energy, tile_error = load(zero, step, tile * LANES), zero, zero
        for slot in range(tiles.graphs.shape[1]):
            squares = zero
            for at in range(tiles.start[tile, slot], tiles.stop[tile, slot], LANES):
                residual = load(zero, r, at) - length * load(zero, q, at)
                store(residual, r, at)
                squares = squares + residual * residual
                if at < x.size:
                    score = load(zero, x, at) + length * load(zero, p, at)
                    store(score, x, at)
                    if slot == 0:
                        tile_error = tile_error + share(residual, score)
            tile_energy = tile_energy + squares / load(zero, diagonal[tile], slot * LANES)
        store(tile_energy, energy, tile * LANES)
        store(tile_error, error, tile * LANES)


@kernel
def multiply_stars(
    todo: Array, tiles: Tiles, topology: Topology, diagonal: Array, links: Array, c: Any,
    momentum: Array, r: Array, p: Array, q: Array, curvature: Array,
) -> None:  # fmt: skip
    """Set ``p = r / diagonal + momentum p`` and ``q = (system less its coupling) p``; sum ``p q``."""
    zero = zeros(p, LANES)
    for tile in todo:
        kept = load(zero, momentum, tile * LANES)
        for slot in range(tiles.graphs.shape[1]):
            inverse = fill(zero, 1) / load(zero, diagonal[tile], slot * LANES)
            for at in range(tiles.start[tile, slot], tiles.stop[tile, slot], LANES):
                store(load(zero, r, at) * inverse + kept * load(zero, p, at), p, at)
        star = (tiles.graphs[tile], tiles.start[tile], topology, diagonal[tile], links[tile], c)
        width = tiles.width[tile]
        if width == 16:
            store(_multiply_star(zero, star, p, q), curvature, tile * LANES)
        elif width == 8:
            store(_multiply_star(zeros(p, 8), star, p, q), curvature, tile * LANES)
        elif width == 4:
            store(_multiply_star(zeros(p, 4), star, p, q), curvature, tile * LANES)
        else:
            store(_multiply_star(zeros(p, 1), star, p, q), curvature, tile * LANES)


@kernel
def _multiply_star(zero: Any, star: Any, p: Array, q: Array) -> Any:
    graphs, starts, topology, diagonal, links, c = star
    indptr, indices, weights = topology.edges
    width, damping, curvature = width_of(zero), fill(zero, c), zero
    center_row, gene_of = topology.row_of[graphs[0]], topology.gene_of
    center_start = starts[0]
    for slot in range(graphs.size):
        if graphs[slot] < 0:
            break
        own, link = load(zero, diagonal, slot * LANES), load(zero, links, slot * LANES)
        start = at = starts[slot]
        first, last = topology.first_row[graphs[slot]], topology.first_row[graphs[slot] + 1]
        for row in range(np.uint64(first), np.uint64(last)):
            here = load(zero, p, at)
            image = own * here - damping * _row_sum(zero, indptr, indices, weights, row, p, start)
            curvature = curvature + here * image
            if slot > 0:
                twin = center_start + center_row[np.uint32(gene_of[row])] * width
                pull = link * load(zero, p, twin)
                image = image - pull
                curvature = curvature - here * (pull + pull)
                store(load(zero, q, twin) - link * here, q, twin)
            store(image, q, at)
            at += width
    n_rows = topology.first_row[graphs[0] + 1] - topology.first_row[graphs[0]]
    store(zero, q, center_start + n_rows * width)  # it took the links of genes that it lacks
    return curvature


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
def multiply_coupling(
    genes: Array, tiles: Tiles, row_of: Array, coupling: Rows, scratch: Array,
    p: Array, q: Array, curvature: Array,
) -> None:  # fmt: skip
    """Set ``q -= coupling p`` on these genes of the centers; sum ``p coupling p`` by column.

    A block of genes is turned, so that genes fill the lanes and columns are the rows.
    """
    zero = zeros(p, LANES)
    indptr, indices, weights = coupling
    turned, images = scratch[0], scratch[1]
    places = np.empty((tiles.width.size, LANES), np.int64)
    homes = tiles.columns * LANES
    for block in range(0, genes.size, LANES):
        for tile in range(tiles.width.size):
            graph, start, width = tiles.graphs[tile, 0], tiles.start[tile, 0], tiles.width[tile]
            for k in range(LANES):
                places[tile, k] = start + row_of[graph, np.uint64(genes[block + k])] * width
        _turn(tiles.width, places, homes, p, turned, True)
        _turn(tiles.width, places, homes, q, images, True)
        for column in range(np.uint64(indptr.size - 1)):
            at = np.int64(column) * LANES
            pull = _row_sum(zero, indptr, indices, weights, column, turned, 0)
            store(load(zero, images, at) - pull, images, at)
            store(load(zero, curvature, at) + load(zero, turned, at) * pull, curvature, at)
        _turn(tiles.width, places, homes, q, images, False)
    for tile in range(tiles.width.size):
        at = tiles.start[tile, 0] + row_of[tiles.graphs[tile, 0], -1] * tiles.width[tile]
        q[at : at + tiles.width[tile]] = 0


@kernel
def _turn(
    widths: Array, places: Array, homes: Array, vector: Array, turned: Array, outward: bool
) -> None:
    for tile in range(widths.size):
        if widths[tile] == LANES:
            if outward:
                transpose(zeros(vector, LANES), vector, places[tile], turned, homes[tile])
            else:
                transpose(zeros(vector, LANES), turned, homes[tile], vector, places[tile])
        else:
            for lane in range(widths[tile]):
                for k in range(LANES):
                    here, there = (
                        np.uint64(places[tile, k] + lane),
                        np.uint64(homes[tile, lane] + k),
                    )
                    if outward:
                        turned[there] = vector[here]
                    else:
                        vector[here] = turned[there]
