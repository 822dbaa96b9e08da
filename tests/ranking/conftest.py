import pytest

from skcr.datasets import make_disease_genes
from skcr.ranking import models, refinement


@pytest.fixture(scope="session")
def small():
    return make_disease_genes(12, 150, 2, random_state=0)


@pytest.fixture(scope="session")
def medium():
    return make_disease_genes(120, 500, 3, n_auxiliary=1, genes_per_disease=2, random_state=1)


@pytest.fixture
def always_reduce(monkeypatch):
    """Treat every network as large, so that small ones take the paths of real ones."""
    monkeypatch.setattr(models, "_SMALL_SYSTEM", 0)
    monkeypatch.setattr(refinement, "_LEAST_SAVING", 1)
