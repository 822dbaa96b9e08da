"""Disease-gene ranking. The baselines are here; the main rankers are in ``skcr`` itself."""

from skcr._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    dict.fromkeys(["DegreeRanker", "PrinceRanker", "PropagationRanker"], "skcr.ranking.baselines"),
)
