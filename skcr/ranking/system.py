"""The linear system of a ranker, and where each of its unknowns lies in memory.

A *column* is one disease, or one combination of diseases. It has a vector of scores on each graph
of its *star*: the center in slot 0, then the auxiliary networks. Columns with equal stars are a
*group*, and lie side by side in *tiles*, so that one pass over the edges serves a whole tile.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skcr.ranking.topology import LANES, Topology

# The narrowest tile that holds 0, 1, ..., 16 columns.
_WIDTH_FOR = np.array([1, 1, 4, 4, 4, 8, 8, 8, 8] + [16] * 8)


class System(NamedTuple):
    """``diagonal - c * graphs - links - coupling``, which is symmetric positive definite."""

    topology: Topology
    stars: np.ndarray  # (groups, slots) graph numbers, padded with -1
    group: np.ndarray  # (columns,)
    diagonal: np.ndarray  # (columns, slots)
    links: np.ndarray  # (columns, slots) between equal genes of the center and each other slot
    coupling: sparse.csr_array  # (columns, columns) between equal genes of two centers
    c: float

    @property
    def is_narrow(self) -> bool:
        """Whether so few columns share their networks that most lanes would stay empty."""
        return len(self.group) < 4 * len(self.stars)

    def condition(self) -> float:
        """Return a bound on how much the system can magnify a residual."""
        return 2 * float(self.diagonal.max()) / (1 - self.c)

    def cost(self) -> float:
        """Return the work of one iteration, counted in edges."""
        return self.topology.cost(self.stars)[self.group].sum() + self.coupling_cost()

    def coupling_cost(self) -> float:
        return 0.6 * self.coupling.nnz * len(self.topology.center_genes)

    def n_bytes(self) -> int:
        """Return about the memory that it takes to solve this system among others."""
        n_unknowns = np.append(self.topology.sizes, 0)[self.stars[self.group]].sum() + 1
        return int(4 * self.topology.dtype.itemsize * n_unknowns + 40 * self.coupling.nnz)

    def holds(self, column: np.ndarray, gene: np.ndarray) -> np.ndarray:
        """Return, for each column and gene, which of the column's slots have the gene."""
        return self.topology.holds(self.stars[self.group[column]], gene[:, None])


class Seeds(NamedTuple):
    """The entries of a right-hand side. Repeats add up."""

    column: np.ndarray  # (entries,)
    gene: np.ndarray  # (entries,)
    values: np.ndarray  # (entries, slots), zero where the slot's graph lacks the gene

    def absolute(self) -> "Seeds":
        return self._replace(values=np.abs(self.values))

    def less(self, other: "Seeds") -> "Seeds":
        """Subtract other seeds, and keep only the entries that differ."""
        column, gene, values = map(np.concatenate, zip(self, other, strict=True))
        values[len(self.gene) :] *= -1
        keys = column.astype(np.int64) << 32 | gene
        _, first, entry = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.zeros((len(first), values.shape[1]))
        np.add.at(totals, entry, values)
        differs = totals.any(axis=1)
        return Seeds(column[first[differs]], gene[first[differs]], totals[differs])

    def mixed(self, mixing: sparse.csr_array) -> "Seeds":
        """Return the seeds of new columns, each a combination of the old ones."""
        shares = mixing[self.column]
        entry = np.repeat(np.arange(len(self.gene)), np.diff(shares.indptr))
        return Seeds(shares.indices, self.gene[entry], self.values[entry] * shares.data[:, None])


class Tiles(NamedTuple):
    """Each slot of a tile is a block of (rows + 1) x width numbers. The last row stays zero."""

    width: np.ndarray  # (tiles,)
    columns: np.ndarray  # (tiles, LANES); spare lanes hold the number of columns
    graphs: np.ndarray  # (tiles, slots)
    start: np.ndarray  # (tiles, slots); all centers come first


class Layout:
    """The tiles of a system, and the way from a column and a gene to a position."""

    def __init__(self, system: System) -> None:
        group = system.group
        counts = np.bincount(group, minlength=len(system.stars))
        tiles_in = -(-counts // LANES)
        order = np.argsort(group, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(group)) - (np.cumsum(counts) - counts)[group[order]]
        self.tile = (np.cumsum(tiles_in) - tiles_in)[group] + place // LANES
        self.lane = place % LANES

        width = _WIDTH_FOR[np.bincount(self.tile)]
        columns = np.full((len(width), LANES), len(group))
        columns[self.tile, self.lane] = np.arange(len(group))
        graphs = np.repeat(system.stars, tiles_in, axis=0)
        rows = np.append(system.topology.sizes + 1, 0)[graphs]
        length = -(-rows * width[:, None] // LANES) * LANES  # whole cache lines
        stop = np.cumsum(length.T).reshape(length.T.shape).T.copy()
        self.tiles = Tiles(width, columns, graphs, stop - length)
        self.size, self.center_size = int(stop[-1, -1]), int(stop[-1, 0])

    def locate(self, topology: Topology, column: Any, slot: Any, gene: Any) -> np.ndarray:
        """Return positions. A gene that the slot's graph lacks is sent to the zero row."""
        tile = self.tile[column]
        row = topology.row_of[self.tiles.graphs[tile, slot], gene]
        return self.tiles.start[tile, slot] + row * self.tiles.width[tile] + self.lane[column]

    def spread(self, values: np.ndarray, spare: float, dtype: Any) -> np.ndarray:
        """Rearrange (columns, slots) as (tiles, slots, LANES)."""
        padded = np.vstack([values, np.full(values.shape[1], spare)]).astype(dtype)
        return padded[self.tiles.columns].transpose(0, 2, 1).copy()


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Return zeros that start at a cache line, so that no row of a tile straddles two."""
    spare = np.zeros(size + LANES, dtype)
    offset = -spare.ctypes.data % 64 // spare.itemsize
    return spare[offset : offset + size]
