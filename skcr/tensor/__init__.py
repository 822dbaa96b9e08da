"""Sparse low-rank tensor regression, with the transformers, study and tables around it."""

from skcr._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "BoostedTensorClassifier": "skcr.tensor.classifier",
        "BoostedTensorRegressor": "skcr.tensor.regressor",
        "acs_path": "skcr.tensor.path",
        "surf_path": "skcr.tensor.path",
        "EdgesToMatrices": "skcr.tensor.transformers",
        "FisherZ": "skcr.tensor.transformers",
        "LogTransform": "skcr.tensor.transformers",
        "MatricesToEdges": "skcr.tensor.transformers",
        "MaxNormalizer": "skcr.tensor.transformers",
        "TensorFlattener": "skcr.tensor.transformers",
        "TensorUnflattener": "skcr.tensor.transformers",
        "Study": "skcr.tensor.study",
        "run_study": "skcr.tensor.study",
        "fit_resamples": "skcr.tensor.resampling",
        "edge_table": "skcr.tensor.tables",
        "pathway_table": "skcr.tensor.tables",
        "region_table": "skcr.tensor.tables",
    },
)
