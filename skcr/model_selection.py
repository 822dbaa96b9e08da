"""Splitters, held-out ranks and comparisons for disease-gene rankers."""

from skcr.ranking.comparison import RankerComparison, compare_rankers
from skcr.ranking.evaluation import held_out_ranks
from skcr.ranking.sharing import share_network
from skcr.ranking.splitters import GeneKFold, LeaveOneDiseaseOut, LeaveOneGeneOut

__all__ = [
    "GeneKFold",
    "LeaveOneDiseaseOut",
    "LeaveOneGeneOut",
    "RankerComparison",
    "compare_rankers",
    "held_out_ranks",
    "share_network",
]
