"""A study's checked inputs, and fits of its estimator on any part of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import has_fit_parameter

from skcr._checks import examples, require_memory
from skcr._labels import as_labels
from skcr._parallel import run_tasks, serial_blas, thread_count
from skcr.tensor.base import BoostedTensorModel
from skcr.tensor.inputs import find_twins, is_count
from skcr.tensor.transformers import TensorTransformer


def steps_of(estimator: Any) -> list[Any]:
    """List the steps that X passes through, looking inside pipelines and searches."""
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in steps_of(step)]
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return steps_of(getattr(estimator, "best_estimator_", estimator.estimator))
    return [estimator]


@dataclass(frozen=True, eq=False)
class Cohort:
    """The subjects of a study, and an unfitted estimator that is set up for their layout."""

    estimator: Any
    X: np.ndarray
    y: np.ndarray
    covariates: np.ndarray  # (n_samples, n_covariates), categories one-hot coded
    covariate_names: list[str]
    groups: np.ndarray | None
    units: np.ndarray  # codes of the independent units: groups, or samples with their exact copies
    classes: np.ndarray | None
    index: pd.Index

    def __sizeof__(self) -> int:
        return self.X.nbytes  # tells Dask that this is worth sending only once

    @property
    def outcome(self) -> np.ndarray:
        """y as numbers: itself, or the codes of its classes."""
        return self.y if self.classes is None else np.searchsorted(self.classes, self.y)

    def inputs(self, samples: np.ndarray, shuffle: np.ndarray | None = None) -> np.ndarray:
        """The estimator's X for some samples. With ``shuffle``, i has the tensor of shuffle[i]."""
        donors = samples if shuffle is None else shuffle[samples]
        if not self.covariate_names:
            return self.X[donors]
        size = self.X[0].size
        shape = len(samples), size + len(self.covariate_names)
        flat = np.empty(shape, np.result_type(self.X, np.float32))
        for row, donor in zip(flat, donors, strict=True):
            row[:size] = self.X[donor].ravel()
        flat[:, size:] = self.covariates[samples]
        return flat

    def fit(self, samples: np.ndarray, shuffle: np.ndarray | None = None) -> Any:
        """Fit a copy of the estimator, with the groups given to every splitter inside it."""
        model, X, y = clone(self.estimator), self.inputs(samples, shuffle), self.y[samples]
        if self.groups is None:
            return model.fit(X, y)
        # Holding out one of five sites leaves four, too few for the usual five inner folds.
        last, n_groups = steps_of(model)[-1], len(set(self.groups[samples]))
        if isinstance(last, BoostedTensorModel) and is_count(count := last._cv()):
            if n_groups == 1:  # one of two sites, which can only be split by sample
                return model.fit(X, y)
            last.set_params(cv=min(count, n_groups))
        with config_context(enable_metadata_routing=True):
            routed = get_routing_for_object(model).consumes("fit", ["groups"])
            if routed or has_fit_parameter(model, "groups"):
                return model.fit(X, y, groups=self.groups[samples])
        return model.fit(X, y)

    def predict(
        self, model: Any, samples: np.ndarray, shuffle: np.ndarray | None = None
    ) -> np.ndarray:
        """Predict the outcome, or the probability of each class."""
        X = self.inputs(samples, shuffle)
        return np.ravel(model.predict(X)) if self.classes is None else model.predict_proba(X)

    def run(
        self,
        function: Callable[..., Any],
        tasks: Sequence[tuple[Any, ...]],
        *,
        n_jobs: int | None,
        label: str,
        progress: bool,
    ) -> list[Any]:
        """Call ``function(self, *task)`` for each task, on joblib's current backend."""
        at_once = min(thread_count(n_jobs), len(tasks))
        remedy = "Lower n_jobs, or pass X as float32."
        require_memory(2 * self.X.nbytes * at_once, f"Fitting the {label}", remedy)
        tasks = [(self, *task) for task in tasks]
        try:
            with serial_blas():  # or each task's matrix products would ask for every core
                return run_tasks(function, tasks, n_jobs=n_jobs, label=label, progress=progress)
        except ValueError as error:
            in_a_fold = error
        # That message counts samples within one fold. If the data is at fault, a fit on all of it
        # fails too, and counts them as the user does.
        self.fit(np.arange(len(self.y)))
        raise in_a_fold


def make_cohort(
    estimator: Any, X: Any, y: Any, covariates: Any, groups: Any, rng: np.random.RandomState
) -> Cohort:
    """Check a study's inputs, and set up a copy of its estimator."""
    frame = X if isinstance(X, pd.DataFrame) else None
    X = np.asarray(X.toarray() if sparse.issparse(X) else X)
    if X.ndim < 2 or X.dtype.kind not in "biuf" or not X.size:
        raise ValueError(
            f"X must hold numbers, with a sample on each row, not {X.dtype} of shape {X.shape}. "
            "Pass categories such as sex or site as covariates."
        )
    given = {"y": y, "covariates": covariates, "groups": groups}
    index = _shared_index(given | {"X": frame}, len(X))
    tables = {
        name: _complete_table(name, values, index)
        for name, values in given.items()
        if values is not None or name == "y"
    }
    for name in "y", "groups":
        if name in tables and tables[name].shape[1] != 1:
            raise ValueError(f"{name} must be one column, not {tables[name].shape[1]}.")
    y, classes = _outcome(tables["y"].iloc[:, 0], is_classifier(estimator))
    if groups is not None:
        groups = as_labels(tables["groups"].iloc[:, 0], "groups")
    coded = _encode(tables.get("covariates", pd.DataFrame(index=index)))

    estimator = clone(estimator)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, rng.randint(2**31)))
    if coded.shape[1]:
        _declare_layout(estimator, X.shape[1:], coded.shape[1])
    names = [str(name) for name in coded.columns]
    units = pd.factorize(find_twins(X, y) if groups is None else groups)[0]
    return Cohort(estimator, X, y, coded.to_numpy(float), names, groups, units, classes, index)


def _shared_index(given: dict[str, Any], n_samples: int) -> pd.Index:
    indexes = []
    for name, values in given.items():
        if isinstance(values, pd.Series | pd.DataFrame) and len(values) == n_samples:
            indexes.append(values.index)
            first = indexes[0]
            if not first.equals(values.index) and first.isin(values.index).all():
                raise ValueError(
                    f"{name} lists the same samples as the other inputs in another order. Rows "
                    "are matched by position: put them all in the order of X."
                )
    return indexes[0] if indexes else pd.RangeIndex(n_samples)


def _complete_table(name: str, values: Any, index: pd.Index) -> pd.DataFrame:
    if values is None or np.isscalar(values):
        raise ValueError(f"{name} must have a value for each sample, not be {values!r}.")
    table = pd.DataFrame(values).infer_objects()
    if len(table) != len(index):
        raise ValueError(f"X has {len(index)} samples, but {name} has {len(table)}.")
    for column, cells in table.items():
        missing = (cells.isna() | cells.isin([math.inf, -math.inf, ""])).to_numpy(bool)
        where = name if table.shape[1] == 1 and column == 0 else f"{name} ({column})"
        if missing.any():
            raise ValueError(
                f"{where} is missing or infinite for {missing.sum()} of {len(index)} samples: "
                f"{examples(index[missing])}. Fill in those values or drop the samples."
            )
        if cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.CategoricalDtype):
            _check_spelling(where, cells)
    return table


def _check_spelling(where: str, cells: pd.Series) -> None:
    """One site under two spellings would be both trained and tested on, and one class be two."""
    levels = pd.Index(cells.unique()).astype(str)
    alike = levels.str.strip().str.casefold()
    if len(twins := levels[alike.duplicated(keep=False)]):
        raise ValueError(
            f"{where} has values that differ only in case or spacing: "
            f"{examples(map(repr, sorted(twins, key=str.casefold)))}. Spell each one way, or mark "
            "them as distinct with astype('category')."
        )


def _outcome(y: pd.Series, classify: bool) -> tuple[np.ndarray, np.ndarray | None]:
    if y.nunique() < 2:
        raise ValueError(f"y is {y.iloc[0]} for every sample, so there is nothing to predict.")
    if classify:
        if y.nunique() > max(2, len(y) // 2):
            raise ValueError(
                f"y has {y.nunique()} different values in {len(y)} samples, too many for classes. "
                "Choose another outcome, or predict it as a number."
            )
        labels = np.array(y.tolist())
        check_classification_targets(labels)
        return labels, np.unique(labels)
    numbers = pd.to_numeric(y, errors="coerce")
    if numbers.isna().any():
        raise ValueError(
            f"y holds values that are not numbers: {examples(y[numbers.isna()].unique())}. "
            "Correct them, or use a classifier for categories."
        )
    return numbers.to_numpy(float), None


def _encode(table: pd.DataFrame) -> pd.DataFrame:
    """One-hot code the columns of text and categories.

    Beyond two levels each has a column, so that one unseen in training gets the average effect.
    """
    parts = [table.iloc[:, :0]]
    for name, cells in table.items():
        if pd.api.types.is_numeric_dtype(cells):
            parts.append(cells)
            continue
        levels = cells.unique()
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            # As categories, ages with one "n/a" among them would quietly absorb the outcome.
            numeric = pd.notna(pd.to_numeric(np.asarray(levels, str), errors="coerce"))
            if len(levels) > 10 and (numeric.mean() > 0.5 or len(levels) == len(cells)):
                raise ValueError(
                    f"The covariate {name} is text with {len(levels)} different values, such as "
                    f"{examples(levels[np.argsort(numeric, kind='stable')], 3)}. Convert it to "
                    "numbers, or with astype('category') if they are categories."
                )
        dummies = pd.get_dummies(cells, prefix=str(name), prefix_sep="=")
        parts.append(dummies.iloc[:, 1:] if dummies.shape[1] == 2 else dummies)
    return pd.concat(parts, axis=1)


def _declare_layout(estimator: Any, shape: tuple[int, ...], n_covariates: int) -> None:
    """Tell each step that X is flat, with a tensor of which shape and how many covariates."""
    for step in steps_of(estimator):
        if not hasattr(step, "n_covariates"):
            continue
        if step.n_covariates not in (0, n_covariates):
            raise ValueError(
                f"{type(step).__name__} has n_covariates={step.n_covariates}, but covariates "
                f"makes {n_covariates} columns. Leave n_covariates out: it is set for you."
            )
        if step.tensor_shape is not None:
            shape = tuple(np.atleast_1d(step.tensor_shape).tolist())
        step.set_params(tensor_shape=shape, n_covariates=n_covariates)
        if isinstance(step, TensorTransformer):
            shape = step._shape_after(shape)
