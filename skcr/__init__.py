"""Disease-gene ranking and sparse low-rank tensor regression for scikit-learn."""

from skcr._lazy import lazy_names

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "NetworkOfNetworks": "skcr.ranking.network",
        "CRstarRanker": "skcr.ranking.crstar",
        "CRstarRankerCV": "skcr.ranking.tuning",
        "WCRstarRanker": "skcr.ranking.wcrstar",
        "BoostedTensorRegressor": "skcr.tensor.regressor",
        "BoostedTensorClassifier": "skcr.tensor.classifier",
        "surf_path": "skcr.tensor.path",
    },
)
