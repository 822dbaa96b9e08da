"""What the solver hands to its kernel. kernels.py explains the vectors and passes."""

from typing import Any, NamedTuple

import numpy as np

from skcr.ranking.system import Tiles
from skcr.ranking.topology import Rows, Topology

Array = np.ndarray

# The passes. A warm start begins with the first, which finds the s of a given p.
BACK_FROM_P, BACK, COUPLE, FORWARD, DONE = range(5)
# The counters: the present pass, iterations, pieces of the pass taken, and threads done with it.
PASS, N_ITER, TAKEN, FINISHED = range(4)


class Operator(NamedTuple):
    tiles: Tiles
    topology: Topology
    diagonal: Array  # (tiles, slots, LANES)
    links: Array  # (tiles, slots, LANES)
    coupling: Rows
    c: Any


class Vectors(NamedTuple):
    x: Array  # may end after the centers, where the other slots' scores are not wanted
    r: Array
    s: Array
    p: Array  # the forward sweep overwrites it with u
    pull: Array  # the centers only


class Goal(NamedTuple):
    problem: Array  # of each column
    lane: Array  # of each column, counted across all tiles
    error: Array  # the largest sum of residual over score, in each column
    energy: Array  # the largest r'D r, in each problem
    floor: Array  # an energy that is about to underflow
    max_iter: int


class Progress(NamedTuple):
    counters: Array
    active: Array  # (problems,)
    underflowed: Array  # (problems,)
    energy: Array  # (problems,)
    order: Array  # the tiles, heaviest first
    busy: Array  # (tiles,)
    factor: Array  # each lane's momentum or step
    sums: Array  # by lane: p'D(2 s - p) going back; r'D r and r / x going forward
    pulled: Array  # p'pull by part of the genes, column and lane
