"""Send a network to each Dask worker once, for scikit-learn's searches and cross-validation."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from skcr.ranking.network import SHARED, NetworkOfNetworks


@contextmanager
def share_network(network: NetworkOfNetworks, client: Any) -> Iterator[None]:
    """Within the block, Dask tasks carry the network's name rather than its edges.

    ``GridSearchCV`` and ``cross_val_score`` send a ranker, with its network, for every fold. skcr's
    own functions send it once without this. Workers that join later receive it too, and what you
    pickle yourself inside the block is complete.

    Parameters
    ----------
    network : NetworkOfNetworks
    client : distributed.Client

    Examples
    --------
    >>> from distributed import Client
    >>> from joblib import parallel_config
    >>> from sklearn.model_selection import cross_val_score
    >>> from skcr import CRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> from skcr.model_selection import GeneKFold, share_network
    >>> data = make_disease_genes(random_state=0)
    >>> with Client(processes=False, dashboard_address=None) as client:
    ...     with share_network(data.network, client), parallel_config(backend="dask"):
    ...         scores = cross_val_score(CRstarRanker(data.network), data.pairs, cv=GeneKFold())
    >>> len(scores)
    5
    """
    from distributed import WorkerPlugin

    key, content = f"skcr-network-{uuid4().hex}", pickle.dumps(network)

    class Holder(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            from skcr.ranking.network import SHARED  # the worker's own, not a pickled copy

            SHARED.setdefault(key, (pickle.loads(content), None))

        def teardown(self, worker: Any) -> None:
            from skcr.ranking.network import SHARED

            SHARED.pop(key, None)

    SHARED[key] = network, threading.get_ident()
    try:
        client.register_plugin(Holder(), name=key)
        try:
            yield
        finally:
            client.unregister_worker_plugin(key)
    finally:
        SHARED.pop(key, None)
