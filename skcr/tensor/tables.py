"""A fitted model as labelled tables of its edges, regions and pathways."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skcr._checks import examples
from skcr._labels import as_labels
from skcr.tensor.cohort import steps_of


@dataclass(frozen=True)
class Modes:
    """The names of a tensor's modes and of their members."""

    names: list[str]
    labels: list[np.ndarray]
    regions: tuple[int, ...]  # the two modes that list the same regions, if there are any


class Part:
    """One linear model: a regressor, a two-class classifier, or one class against the rest."""

    def __init__(self, model: Any, position: int | None):
        self.model, self.position = model, position

    def __getitem__(self, attribute: str) -> Any:
        value = getattr(self.model, attribute)
        return value if self.position is None else value[self.position]

    def selected(self) -> np.ndarray:
        """Flag the entries of the sparse part."""
        return self["sparse_tensor_"] != 0

    def fold_edges(self, tensor: np.ndarray) -> np.ndarray:
        """Put the whole of each edge's value in the upper triangle, if the model is symmetric."""
        if self.model.symmetric_modes_ is None:
            return tensor
        a, b = self.model.symmetric_modes_
        grid = np.indices(tensor.shape, sparse=True)
        return (grid[a] <= grid[b]) * tensor + (grid[a] < grid[b]) * tensor.swapaxes(a, b)

    def pathways(self) -> list[tuple[float, int, list[np.ndarray]]]:
        """List each unit-rank component's signed weight, stage and factors, heaviest first.

        Each factor's largest loading is made positive.
        """
        weights, factors = self["cp_"]
        found = []
        for k in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]:
            columns = [factor[:, k] for factor in factors]
            signs = [np.sign(column[np.abs(column).argmax()]) for column in columns]
            columns = [sign * column for sign, column in zip(signs, columns, strict=True)]
            found.append((weights[k] * np.prod(signs), int(self["component_ranks_"][k]), columns))
        return found


def parts_of(model: Any) -> dict[Any, Part]:
    """Return a fitted model's parts by class. A model with only one has the key None."""
    last = steps_of(model)[-1]
    if not hasattr(last, "tensor_shape"):
        raise TypeError(
            f"Expected a fitted tensor regressor or classifier, not {type(last).__name__}. "
            "For a study, pass study.model, which needs refit=True."
        )
    check_is_fitted(last)
    classes = getattr(last, "classes_", np.array([])).tolist()
    if len(classes) <= 2:
        return {None: Part(last, None)}
    return {name: Part(last, position) for position, name in enumerate(classes)}


def part_of(model: Any, target: Any) -> Part:
    """Return a model's only part, or that of the class ``target``."""
    parts = parts_of(model)
    if target not in parts:
        wanted = "left out" if None in parts else f"one of the classes {examples(parts, 10)}"
        raise ValueError(f"target must be {wanted}, not {target!r}.")
    return parts[target]


def modes_of(part: Part, labels: Any) -> Modes:
    """Match the user's labels to a model's modes."""
    return name_modes(tuple(part.model.tensor_shape_), labels, part.model.symmetric_modes_ or ())


def name_modes(shape: tuple[int, ...], labels: Any, regions: tuple[int, ...] = ()) -> Modes:
    """Match the user's labels to a tensor's modes, of which ``regions`` are known to pair up."""
    names, lists = None, [None] * len(shape)
    if isinstance(labels, Mapping):
        names, lists = [str(name) for name in labels], list(labels.values())
    elif labels is not None and all(each is None or np.ndim(each) for each in labels):
        lists = list(labels)
    elif labels is not None:
        labels = as_labels(labels, "labels")
        if len(labels) not in shape:
            raise ValueError(f"{len(labels)} labels fit no mode of a tensor of shape {shape}.")
        fitting = [mode for mode, size in enumerate(shape) if size == len(labels)]
        for mode in fitting[:2]:
            lists[mode] = labels
    if len(lists) != len(shape):
        raise ValueError(f"labels has {len(lists)} lists, but the tensor has shape {shape}.")
    members = [_members(each, size) for each, size in zip(lists, shape, strict=True)]

    if not regions and len(shape) > 1 and np.array_equal(members[0], members[1]):
        regions = (0, 1)
    if regions and not np.array_equal(members[regions[0]], members[regions[1]]):
        raise ValueError(f"The modes {regions} are symmetric, so they need the same labels.")
    if names is None:
        names = [f"mode_{mode + 1}" for mode in range(len(shape))]
        for mode, name in zip(regions, ["region_a", "region_b"], strict=False):
            names[mode] = name
    return Modes(names, members, regions)


def _members(labels: Any, size: int) -> np.ndarray:
    if labels is None:
        return np.arange(size)
    labels = as_labels(labels, "labels")
    if len(labels) != size:
        raise ValueError(f"A mode of size {size} was given {len(labels)} labels.")
    if len(repeated := labels[pd.Index(labels).duplicated()]):
        raise ValueError(f"Labels must differ within a mode; repeated: {examples(repeated)}.")
    return labels


def _selections(resamples: Sequence[Any], key: Any, like: Part) -> Iterator[np.ndarray]:
    if not len(resamples):
        raise ValueError("resamples is empty. Leave it out, or get it from fit_resamples.")
    for resample in resamples:
        part = parts_of(resample).get(key)
        if part is None or part.model.tensor_shape_ != like.model.tensor_shape_:
            raise ValueError("resamples must have the model's tensor shape and classes.")
        yield part.selected()


def _by_class(make: Any, model: Any, labels: Any, resamples: Sequence[Any] | None) -> pd.DataFrame:
    tables = []
    for key, part in parts_of(model).items():
        selections = None if resamples is None else _selections(resamples, key, part)
        tables.append(make(part, modes_of(part, labels), selections))
        if key is not None:
            tables[-1].insert(0, "class", key)
    return pd.concat([each for each in tables if len(each)] or tables, ignore_index=True)


def _share(flags: Iterator[np.ndarray]) -> np.ndarray:
    total, count = next(flags).astype(int), 1
    for each in flags:
        total, count = total + each, count + 1
    return total / count


def edge_table(
    model: Any, labels: Any = None, *, resamples: Sequence[Any] | None = None
) -> pd.DataFrame:
    """List the entries that a model uses, each edge of a symmetric matrix once, strongest first.

    Parameters
    ----------
    model : estimator
        A fitted tensor estimator, or a pipeline or search that ends in one.
    labels : list, list of lists or dict, optional
        The regions' names; or a list (or None) for each mode; or a dict of those lists, whose keys
        name the columns. The default is positions, from 0.
    resamples : list of estimators, optional
        The result of :func:`fit_resamples`.

    Returns
    -------
    DataFrame
        A column for each mode, such as ``region_a`` and ``region_b``, and then:

        - ``effect``: the change in the prediction (log-odds for a classifier) per unit of the
          entry. With the intercept and the covariates, the effects reproduce the prediction.
        - ``scaled_effect``: the same per unit of ``scale_``, by default a standard deviation.
        - ``sparse`` and ``background``: the effect's two parts, if the model has a background.
        - ``frequency``: the share of resamples whose sparse part holds the entry. An entry that at
          least half of them hold is listed even if the model lacks it.

        With more than two classes, the first column is ``class``.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 3))
    >>> X = X + X.transpose(0, 2, 1)
    >>> model = BoostedTensorRegressor(random_state=0).fit(X, 2 * X[:, 0, 2])
    >>> edge_table(model, ["V1", "M1", "PCC"]).iloc[:1, :3].round(1)
      region_a region_b  effect
    0       V1      PCC     2.0
    """
    return _by_class(_edges, model, labels, resamples)


def _edges(part: Part, modes: Modes, selections: Iterator[np.ndarray] | None) -> pd.DataFrame:
    effect = part.fold_edges(part["coef_tensor_"])
    columns = {"effect": effect, "scaled_effect": effect * part.model.scale_}
    if part.model.background is not None:
        columns["sparse"] = part.fold_edges(part["sparse_tensor_"])
        columns["background"] = part.fold_edges(part["background_tensor_"])
    listed = effect != 0
    if selections is not None:
        columns["frequency"] = _share(selections)
        listed |= part.fold_edges(columns["frequency"] >= 0.5)
    if taken := set(modes.names) & {*columns, "class"}:
        raise ValueError(f"A mode cannot be named {examples(taken)}, which is a column's name.")
    entries = np.flatnonzero(listed)
    entries = entries[np.argsort(-np.abs(columns["scaled_effect"].take(entries)), kind="stable")]
    positions = np.unravel_index(entries, effect.shape)
    table = {name: modes.labels[m][positions[m]] for m, name in enumerate(modes.names)}
    return pd.DataFrame(table | {name: each.take(entries) for name, each in columns.items()})


def region_table(
    model: Any, labels: Any = None, *, resamples: Sequence[Any] | None = None
) -> pd.DataFrame:
    """Sum a model's edges over each region, and over each member of any other mode.

    The parameters are those of :func:`edge_table`.

    Returns
    -------
    DataFrame
        A row for each ``label`` of each ``mode``, strongest first within the mode:

        - ``n_selected``: its entries in the sparse part.
        - ``strength``: the sum of its entries' absolute scaled effects.
        - ``net_effect``: the sum of its entries' scaled effects.
        - ``frequency``: the share of resamples whose sparse part holds any of its entries.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 3))
    >>> model = BoostedTensorRegressor(random_state=0).fit(X, X[:, 0, 2] + X[:, 1, 2])
    >>> region_table(model, ["V1", "M1", "PCC"]).loc[0, "label"]
    'PCC'
    """
    return _by_class(_regions, model, labels, resamples)


def _totals(tensor: np.ndarray, mode: int, regions: tuple[int, ...] = ()) -> np.ndarray:
    """Sum the entries of each member of a mode. A region has both its row and its column."""
    if mode not in regions:
        return tensor.sum(axis=tuple(other for other in range(tensor.ndim) if other != mode))
    matrix = tensor.sum(axis=tuple(other for other in range(tensor.ndim) if other not in regions))
    return matrix.sum(axis=0) + matrix.sum(axis=1) - matrix.diagonal()


def _regions(part: Part, modes: Modes, selections: Iterator[np.ndarray] | None) -> pd.DataFrame:
    shown = [mode for mode in range(len(modes.names)) if mode not in modes.regions[1:]]

    def totals(tensor: np.ndarray) -> np.ndarray:
        return np.concatenate([_totals(tensor, mode, modes.regions) for mode in shown])

    scaled = part.fold_edges(part["coef_tensor_"]) * part.model.scale_
    owners = np.repeat(shown, [len(modes.labels[mode]) for mode in shown])
    table = {
        "mode": ["region" if mode in modes.regions else modes.names[mode] for mode in owners],
        "label": np.concatenate([modes.labels[mode] for mode in shown]),
        "n_selected": totals(part.fold_edges(part.selected())),
        "strength": totals(np.abs(scaled)),
        "net_effect": totals(scaled),
    }
    if selections is not None:
        table["frequency"] = _share(totals(each) > 0 for each in selections)
    return pd.DataFrame(table).iloc[np.lexsort([-totals(np.abs(scaled)), owners])]


def pathway_table(
    model: Any, labels: Any = None, *, resamples: Sequence[Any] | None = None
) -> pd.DataFrame:
    """List the members of each pathway, which is one unit-rank component of the sparse part.

    The parameters are those of :func:`edge_table`. A model that averages its folds has each
    pathway once per fold; ``final_model="single"`` gives a few distinct ones.

    Returns
    -------
    DataFrame
        A row for each ``label`` of each ``mode`` in each ``pathway``, heaviest pathway first:

        - ``stage``: the rank at which the pathway entered the model.
        - ``weight`` and ``loading``: an entry's scaled effect is the weight times its members'
          loadings. A mode's absolute loadings sum to 1, and the largest is positive.
        - ``frequency``: the share of resamples that select any of the member's entries in this
          pathway.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 2))
    >>> model = BoostedTensorRegressor(penalty=0.1, max_rank=1).fit(X, X[:, 2, 0])
    >>> labels = {"channel": ["Fz", "Cz", "Pz"], "band": ["alpha", "beta"]}
    >>> pathway_table(model, labels)[["pathway", "mode", "label", "loading"]]
       pathway     mode  label  loading
    0        1  channel     Pz      1.0
    1        1     band  alpha      1.0
    """
    return _by_class(_pathways, model, labels, resamples)


def _pathways(part: Part, modes: Modes, selections: Iterator[np.ndarray] | None) -> pd.DataFrame:
    rows, blocks = [], []
    for number, (weight, stage, factors) in enumerate(part.pathways(), 1):
        members = [np.argsort(-np.abs(f), kind="stable")[: np.count_nonzero(f)] for f in factors]
        blocks.append(np.ix_(*members))
        for mode, name in enumerate(modes.names):
            rows += [
                (number, stage, weight, name, modes.labels[mode][i], factors[mode][i])
                for i in members[mode]
            ]
    table = pd.DataFrame(rows, columns=["pathway", "stage", "weight", "mode", "label", "loading"])

    def held(selected: np.ndarray) -> np.ndarray:
        counts = [_totals(selected[block], mode) for block in blocks for mode in range(len(block))]
        return np.concatenate([[], *counts]) > 0

    if selections is not None:
        table["frequency"] = _share(map(held, selections))
    return table
