"""Seeded generators with their ground truth, and real data."""

from skcr._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "make_disease_genes": "skcr.datasets.genes",
        "make_tensor_regression": "skcr.datasets.tensors",
        "load_serology": "skcr.datasets.tensors",
    },
)
