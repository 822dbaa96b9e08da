"""Figures for both jobs, as scikit-learn style Display objects. They need matplotlib."""

from skcr._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "require_matplotlib": "skcr.plotting.base",
        "NetworkWeightsDisplay": "skcr.plotting.ranking",
        "RecallCurveDisplay": "skcr.plotting.ranking",
        "SupportDisplay": "skcr.plotting.support",
        "CrossValidationDisplay": "skcr.plotting.paths",
        "PathDisplay": "skcr.plotting.paths",
        "CoefficientDisplay": "skcr.plotting.coefficients",
        "PathwayDisplay": "skcr.plotting.coefficients",
        "PredictionDisplay": "skcr.plotting.accuracy",
        "ScoreDisplay": "skcr.plotting.accuracy",
    },
)
