"""The immutable, labelled network of networks."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skcr._checks import examples
from skcr._labels import as_labels, numbered, plain_columns, positions
from skcr.ranking.graph import Graph, as_edges
from skcr.ranking.stars import Stars, build_stars
from skcr.ranking.store import fingerprint, store_graphs
from skcr.ranking.topology import Part

# Networks that all workers hold, by key, each with the user's thread. See sharing.py.
SHARED: dict[str, tuple["NetworkOfNetworks", int | None]] = {}


class NetworkOfNetworks:
    """Diseases joined by similarity, each with a center gene network and any auxiliary ones.

    It is an immutable value: cloning a ranker does not copy it, and networks with equal content
    are stored once. Identifiers are text, so ``7157`` and ``"7157"`` are one gene.

    Parameters
    ----------
    similarity : graph or None
        Similarity between diseases. A *graph* is an edge table (``a``, ``b`` and optionally
        ``weight``), a labelled square DataFrame, ``(matrix, labels)`` or a networkx graph.
    networks : dict of str to graph
        The gene networks, by name.
    disease_networks : dict of str to list of str
        For each disease, the name of its center network and then those of its auxiliary ones.
    disease_info, gene_info : DataFrame, optional
        The identifier, then names or anything else. Shortlists show the columns of ``gene_info``.

    Examples
    --------
    >>> from skcr import NetworkOfNetworks
    >>> network = NetworkOfNetworks(
    ...     similarity=[("ataxia", "dystonia", 0.6)],
    ...     networks={"ppi": [("A", "B"), ("B", "C")], "coexpression": [("A", "D", 0.9)]},
    ...     disease_networks={"ataxia": ["ppi", "coexpression"], "dystonia": ["ppi"]},
    ... )
    >>> network
    NetworkOfNetworks(2 diseases, 2 networks, 4 genes)
    >>> network.summary()
            network  genes  edges  center_of  auxiliary_of
    0  coexpression      2      1          0             1
    1           ppi      3      2          2             0
    """

    def __init__(
        self,
        similarity: Any,
        networks: Mapping[Any, Any],
        disease_networks: Mapping[Any, Any],
        *,
        disease_info: pd.DataFrame | None = None,
        gene_info: pd.DataFrame | None = None,
    ) -> None:
        sources = _by_label(networks, "networks")
        stars = _by_label(disease_networks, "disease_networks")
        self._names = pd.Index(list(sources), dtype=object)
        self._diseases = pd.Index(list(stars), dtype=object)
        genes, self._store, self._graph_of, keys = store_graphs(
            as_edges(source, f"Network {name!r}") for name, source in sources.items()
        )
        self._genes = pd.Index(genes, dtype=object)
        if len(self._genes) == 0:
            raise ValueError("The networks hold no genes. Check that their edge tables have rows.")
        self._members = _number_stars(stars, self._names)
        self._similarity = _align_similarity(similarity, self._diseases)
        self._disease_info = _checked_info(disease_info, "disease")
        self._gene_info = _checked_info(gene_info, "gene")
        if self._gene_info is not None:
            first = self._gene_info["gene"].drop_duplicates()
            self._info_rows = np.append(first.index, -1)[pd.Index(first).get_indexer(self._genes)]
        self._fingerprint = fingerprint(sources, stars, keys, self._members, *self._similarity)
        self._prepared: dict[Any, Any] = {}
        self._stars("stars", np.float32)

    @property
    def diseases(self) -> pd.Index:
        """The diseases, sorted."""
        return self._diseases.copy(deep=True)

    @property
    def genes(self) -> pd.Index:
        """The genes of all networks, sorted."""
        return self._genes.copy(deep=True)

    @property
    def similarity(self) -> Graph:
        """A copy of the similarity, with ``nodes``, ``matrix`` and ``edges()``."""
        return Graph(self.diseases, self._similarity.matrix())

    @property
    def networks(self) -> Mapping[str, Graph]:
        """Copies of the gene networks by name, each with ``nodes``, ``matrix`` and ``edges()``."""
        return _Networks(self)

    @property
    def disease_networks(self) -> dict[str, tuple[str, ...]]:
        """The names of each disease's networks: the center, then the auxiliary ones, sorted."""
        names = self._names.tolist()
        return {
            disease: tuple(names[number] for number in star if number >= 0)
            for disease, star in zip(self._diseases, self._members.tolist(), strict=True)
        }

    @property
    def disease_info(self) -> pd.DataFrame | None:
        """A copy of the table that describes the diseases."""
        return None if self._disease_info is None else self._disease_info.copy()

    @property
    def gene_info(self) -> pd.DataFrame | None:
        """A copy of the table that describes the genes."""
        return None if self._gene_info is None else self._gene_info.copy()

    def summary(self) -> pd.DataFrame:
        """Return a row per network: its size, and how many diseases use it in each role."""
        auxiliary, n = self._members[:, 1:], len(self._names)
        return pd.DataFrame(
            {
                "network": self._names.to_numpy(),
                "genes": np.diff(self._store.first_node)[self._graph_of],
                "edges": self._store.n_edges()[self._graph_of],
                "center_of": np.bincount(self._members[:, 0], minlength=n),
                "auxiliary_of": np.bincount(auxiliary[auxiliary >= 0], minlength=n),
            }
        )

    def _once(self, key: Any, prepare: Callable[[], Any]) -> Any:
        if key not in self._prepared:
            self._prepared[key] = prepare()
        return self._prepared[key]

    def _stars(self, view: str, dtype: Any) -> Stars:
        def prepare() -> Stars:
            members = np.append(self._graph_of, -1)[self._members]
            return build_stars(self._store, members, len(self._genes), view, dtype)

        return self._once((view, dtype), prepare)

    def _positions(self, kind: str, labels: np.ndarray) -> np.ndarray:
        """Number diseases or genes. One that the network lacks is -1."""
        index = self._diseases if kind == "disease" else self._genes
        return positions(self._once(kind, lambda: numbered(index.tolist())), labels.tolist())

    def _describe(self, genes: np.ndarray) -> dict[Any, Any]:
        """Return the columns of ``gene_info`` for these genes, from the first row of each."""
        if self._gene_info is None:
            return {}
        rows, (_, *columns) = self._info_rows[genes], self._gene_info.items()
        return {name: column.array.take(rows, allow_fill=True) for name, column in columns}

    def _similarity_matrix(self, scale: Callable[[Part], Part]) -> sparse.csr_array:
        return self._once(scale, lambda: scale(self._similarity).matrix())

    def __repr__(self) -> str:
        return (
            f"NetworkOfNetworks({len(self._diseases):,} diseases, {len(self._names):,} networks, "
            f"{len(self._genes):,} genes)"
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NetworkOfNetworks):
            return NotImplemented
        tables = (self._disease_info, other._disease_info), (self._gene_info, other._gene_info)
        return self._fingerprint == other._fingerprint and all(
            mine is theirs or (mine is not None and mine.equals(theirs)) for mine, theirs in tables
        )

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    def __deepcopy__(self, memo: Any) -> "NetworkOfNetworks":
        return self

    def __sizeof__(self) -> int:
        # Dask decides by this whether to send an argument once or with every task.
        return 10_000 + sum(array.nbytes for array in self._store)

    def __getstate__(self) -> dict[str, Any] | str:
        for key, (network, user) in list(SHARED.items()):
            if network._store is self._store and threading.get_ident() != user:
                return key
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def __setstate__(self, state: dict[str, Any] | str) -> None:
        if isinstance(state, str):
            vars(self).update(vars(SHARED[state][0]))
        else:
            vars(self).update(state, _prepared=_prepared_in_this_process(state["_fingerprint"]))


@lru_cache(maxsize=1)
def _prepared_in_this_process(fingerprint: str) -> dict[Any, Any]:
    """Let a worker, which unpickles the same network for every fold, prepare it only once."""
    return {}


class _Networks(Mapping[str, Graph]):
    """Unpacks a network only when it is asked for, which keeps the property cheap."""

    def __init__(self, owner: NetworkOfNetworks) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Graph:
        owner = self._owner
        part = owner._store.graph(owner._graph_of[owner._names.get_loc(name)])
        return Graph(owner._genes[part.nodes], part.matrix())

    def __iter__(self) -> Iterator[str]:
        return iter(self._owner._names)

    def __len__(self) -> int:
        return len(self._owner._names)

    def __repr__(self) -> str:
        return f"<{len(self)} networks: {examples(self)}>"


def _by_label(mapping: Any, what: str) -> dict[str, Any]:
    """Return the entries sorted by their keys as text, so that order never affects a result."""
    if not isinstance(mapping, Mapping | pd.Series) or len(mapping) == 0:
        shape = "{name: edges}" if what == "networks" else "{disease: [center, auxiliary, ...]}"
        raise ValueError(f"{what} must be a dict with at least one entry, as in {shape}.")
    keys, values = zip(*mapping.items(), strict=True)
    labels = pd.Index(as_labels(keys, f"The keys of {what}"))
    if labels.has_duplicates:
        repeated = examples(labels[labels.duplicated()].unique())
        raise ValueError(f"{what} has keys that are equal as text ({repeated}). Keep one of each.")
    return dict(sorted(zip(labels, values, strict=True)))


def _number_stars(stars: dict[str, Any], names: pd.Index) -> np.ndarray:
    number_of = numbered(names)
    rows = []
    for disease, star in stars.items():
        if isinstance(star, set | frozenset):
            raise ValueError(f"The networks of {disease} are a set. Give a list, center first.")
        listed = star if isinstance(star, Iterable) and not isinstance(star, str) else [star]
        own = as_labels(listed, f"The list of networks of {disease}").tolist()
        if not own or len(set(own)) < len(own):
            raise ValueError(
                f"Disease {disease} has the networks {own}. List its center, then any auxiliary "
                "networks, each once."
            )
        if missing := [name for name in own if name not in number_of]:
            raise ValueError(
                f"Disease {disease} uses the network {missing[0]!r}, which is not among those "
                f"given ({examples(names, 10)}). Add it, or correct the name."
            )
        rows.append([number_of[own[0]], *sorted(number_of[name] for name in own[1:])])
    width = max(map(len, rows))
    return np.array([row + [-1] * (width - len(row)) for row in rows], dtype=np.int64)


def _align_similarity(source: Any, diseases: pd.Index) -> Part:
    graph = as_edges([] if source is None else source, "The disease similarity")
    place = positions(numbered(diseases.tolist()), graph.nodes).astype(np.int32)
    if (place < 0).any():
        raise ValueError(
            f"{(place < 0).sum():,} diseases of the similarity have no networks "
            f"({examples(graph.nodes[place < 0])}). Add them to disease_networks, or drop them "
            "from the similarity."
        )
    return Part(np.arange(len(diseases)), place[graph.a], place[graph.b], graph.weights.copy())


def _checked_info(table: pd.DataFrame | None, kind: str) -> pd.DataFrame | None:
    if table is None:
        return None
    if not isinstance(table, pd.DataFrame) or table.shape[1] == 0 or kind in table.columns[1:]:
        raise ValueError(f"{kind}_info must be a DataFrame whose first column is the {kind}.")
    labels = as_labels(table.iloc[:, 0], f"The first column of {kind}_info")
    info = table.iloc[:, 1:].reset_index(drop=True)
    info.insert(0, kind, labels)
    return plain_columns(info, f"{kind}_info")
