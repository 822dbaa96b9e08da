"""Build networks from interactions, expression and annotations.

Every builder returns its result and a `Report` of what it matched and left out.
"""

from skcr._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "Report": "skcr.ranking.building",
        "assemble_network": "skcr.ranking.building",
        "map_identifiers": "skcr.ranking.building",
        "tissue_network": "skcr.ranking.building",
        "coexpression_network": "skcr.ranking.neighbors",
        "profile_similarity": "skcr.ranking.neighbors",
        "prune_edges": "skcr.ranking.neighbors",
    },
)
