"""The transformers, study and tables around the tensor estimators, which stand in `skcr`."""

from skcr._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "acs_path": "skcr.tensor.path",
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
