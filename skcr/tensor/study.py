"""One call for a prediction study: nested cross-validation beside baselines on the same folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skcr._checks import check_choice, check_number
from skcr.tensor.baselines import BASELINES, Task, make_task
from skcr.tensor.cohort import Cohort, make_cohort, steps_of
from skcr.tensor.resampling import Split, k_folds, outer_folds, permutation, permutation_scheme
from skcr.tensor.scores import LOWER_IS_BETTER, metrics, score_table

MODEL = "skcr"
METRIC_NAMES = {
    "r2": "R²",
    "mae": "MAE",
    "r": "r",
    "roc_auc": "ROC AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
}
_INNER_FOLDS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The result of :func:`run_study`. In its tables, the estimator is named ``"skcr"``.

    Attributes
    ----------
    scores : DataFrame
        A row per ``model`` and ``metric``, with its ``value`` over all out-of-fold predictions and
        the interval from ``low`` to ``high``. ``gain``, ``gain_low`` and ``gain_high`` say how much
        better the estimator is than that baseline. After a permutation test, also ``p_value``.
    predictions : DataFrame
        A row per held-out ``sample``, with its ``fold``, any ``group``, the ``observed`` outcome
        and each model's prediction.
    probabilities : dict of DataFrame
        For a classifier, each model's probability of each class, in the rows of ``predictions``.
    null_scores : DataFrame
        The estimator's metrics under each permutation.
    model : estimator or None
        The estimator fitted on all samples, for tables and figures.
    fold_models : list of estimators
        The estimator as fitted in each fold.
    settings : dict
        What a methods section needs, including the names of the coded covariates.
    """

    scores: pd.DataFrame
    predictions: pd.DataFrame
    probabilities: dict[str, pd.DataFrame]
    null_scores: pd.DataFrame
    model: Any
    fold_models: list[Any]
    settings: dict[str, Any]

    def summary(self) -> pd.DataFrame:
        """Return the table for a paper: a row per model, with cells like ``0.52 [0.44, 0.60]``."""
        table = {"model": self.scores["model"].unique().tolist()}
        for metric, rows in self.scores.groupby("metric", sort=False):
            # Three significant digits of an error, which is in the outcome's units.
            size = rows["value"].max() if metric == "mae" else 0
            digits = max(0, 2 - math.floor(math.log10(size))) if size > 0 else 2
            table[METRIC_NAMES[metric]] = _cells(rows[["value", "low", "high"]], digits)
        headline = self.scores["metric"].iloc[0]
        rows, name = self.scores[self.scores["metric"] == headline], METRIC_NAMES[headline]
        if len(rows) > 1:
            table[f"{MODEL}'s gain in {name}"] = _cells(rows[["gain", "gain_low", "gain_high"]], 2)
        if "p_value" in rows:
            table[f"p ({name})"] = ["" if np.isnan(p) else f"{p:.2g}" for p in rows["p_value"]]
        return pd.DataFrame(table)

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)


def _cells(rows: pd.DataFrame, digits: int) -> list[str]:
    cells = []
    for numbers in rows.to_numpy():
        value, low, high = (f"{number:z.{digits}f}" for number in numbers)
        cells.append(
            "" if value == "nan" else value if low == "nan" else f"{value} [{low}, {high}]"
        )
    return cells


def run_study(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    cv: Any = 5,
    baselines: Sequence[str] | None = None,
    n_permutations: int = 0,
    permute: str = "auto",
    confidence: float = 0.95,
    refit: bool = True,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Study:
    """Cross-validate an estimator beside baselines, with all tuning inside the training folds.

    Parameters
    ----------
    estimator : estimator
        A tensor regressor or classifier, or a pipeline or search that ends in one. The baselines
        get what its last step gets, with each edge of a symmetric matrix once.
    X : array of shape (n_samples, I1, ..., IN)
        The tensors, or flat rows as the estimator takes them.
    y : array or Series of shape (n_samples,)
        The outcome. A Series' index names the samples.
    covariates : DataFrame or array, optional
        Variables that every model but the mean fits without a penalty. Text and categorical
        columns are one-hot coded. ``tensor_shape`` and ``n_covariates`` are set for you.
    groups : array of shape (n_samples,), optional
        Sites, families or subjects. They stay whole in the outer and inner folds and in the
        bootstrap, and restrict the permutations.
    cv : int, splitter or iterable, default=5
        The outer folds. A number gives shuffled folds, stratified for a classifier.
    baselines : list of {"mean", "covariates", "ridge", "elastic net", "CPM"}, optional
        By default, all that apply.
    n_permutations : int, default=0
        How often to repeat the estimator's cross-validation with the tensors shuffled among the
        samples. Outcome and covariates stay together, so the test is of what the tensors add.
    permute : {"auto", "within", "between"}, default="auto"
        Shuffle within each group, or exchange whole groups of equal size. "auto" exchanges groups
        if y is constant within them or their median size is 4 or less.
    confidence : float, default=0.95
        The level of the bootstrap intervals.
    refit : bool, default=True
        Whether to fit ``model`` on all samples too.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the bootstrap, the permutations and an estimator that has no seed.
    n_jobs : int, optional
        Fits to run at once, through joblib.
    progress : bool, default=True
        Whether long runs show a bar on standard error.

    Returns
    -------
    Study

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> from skcr.datasets import make_tensor_regression
    >>> data = make_tensor_regression(150, (12, 12), rank=1, random_state=0)
    >>> study = run_study(BoostedTensorRegressor(), data.X, data.y, cv=3)
    >>> r2 = study.scores.query("metric == 'r2'").set_index("model")["value"]
    >>> r2.index.tolist(), r2.idxmax()
    (['skcr', 'mean', 'ridge', 'elastic net', 'CPM'], 'skcr')
    """
    check_number("n_permutations", n_permutations, 0, integer=True)
    check_number("confidence", confidence, 0, 1, ends="()")
    check_choice("permute", permute, ["auto", "within", "between"])
    rng = check_random_state(random_state)
    cohort = make_cohort(estimator, X, y, covariates, groups, rng)
    if cohort.classes is not None and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"A study needs probabilities, and {estimator} has no predict_proba.")
    names, seed = _baseline_names(cohort, baselines), rng.randint(2**31)
    folds = outer_folds(cohort, cv, seed)
    scheme = permutation_scheme(cohort, permute) if n_permutations else None

    whole = [(np.arange(len(cohort.y)), np.arange(0))] if refit else []
    tasks = [(split, names, seed) for split in folds + whole]
    fits = cohort.run(_run_fold, tasks, n_jobs=n_jobs, label="folds", progress=progress)
    models, by_fold = zip(*fits, strict=True)
    tested = np.concatenate([test for _, test in folds])
    order = np.argsort(tested, kind="stable")
    samples = tested[order]
    predicted = {
        name: np.concatenate([each[name] for each in by_fold if each]).astype(float)[order]
        for name in [MODEL, *names]
    }
    scores = score_table(
        cohort.outcome[samples], predicted, cohort.units[samples], confidence, seed
    )

    null = pd.DataFrame(columns=scores["metric"].unique(), dtype=float)
    if scheme:
        shuffles = [permutation(cohort.units, scheme, rng) for _ in range(n_permutations)]
        runs = [(folds, shuffle) for shuffle in shuffles]
        null = pd.DataFrame(
            cohort.run(_null_metrics, runs, n_jobs=n_jobs, label="permutations", progress=progress)
        )
        scores["p_value"] = _p_values(scores[scores["model"] == MODEL], null)

    fold_numbers = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])[order]
    table, probabilities = _prediction_tables(cohort, samples, fold_numbers, predicted)
    settings = {
        "estimator": cohort.estimator,
        "outcome": getattr(y, "name", None),
        "n_samples": len(cohort.y),
        "shape": cohort.X.shape[1:],
        "covariates": cohort.covariate_names,
        "n_groups": None if cohort.groups is None else int(cohort.units.max()) + 1,
        "n_folds": len(folds),
        "confidence": confidence,
        "n_permutations": n_permutations,
        "permute": scheme,
        "random_state": random_state,
    }
    model = models[-1] if refit else None
    return Study(scores, table, probabilities, null, model, list(models[: len(folds)]), settings)


def _baseline_names(cohort: Cohort, baselines: Sequence[str] | None) -> list[str]:
    own = getattr(steps_of(cohort.estimator)[-1], "n_covariates", 0)
    adjusted = own or cohort.covariate_names
    if baselines is None:
        return [name for name in BASELINES if adjusted or name != "covariates"]
    names = [baselines] if isinstance(baselines, str) else list(dict.fromkeys(baselines))
    for name in names:
        check_choice("Each baseline", name, BASELINES)
    if "covariates" in names and not adjusted:
        raise ValueError("The 'covariates' baseline needs covariates.")
    return names


def _run_fold(
    cohort: Cohort, split: Split, names: list[str], seed: int
) -> tuple[Any, dict[str, np.ndarray]]:
    train, test = split
    model = cohort.fit(train)
    if not len(test):
        return model, {}
    predicted = {MODEL: cohort.predict(model, test)}
    if names:
        task = _baseline_task(cohort, model, split, seed)
        predicted |= {name: BASELINES[name](task) for name in names}
    return model, predicted


def _baseline_task(cohort: Cohort, model: Any, split: Split, seed: int) -> Task:
    """Give the baselines what the model's last step was given."""
    *transformers, last = steps_of(model)
    X, shape = cohort.X, getattr(last, "tensor_shape_", cohort.X.shape[1:])
    if transformers and hasattr(last, "tensor_shape_"):
        X = cohort.inputs(np.arange(len(X)))
        for step in transformers:
            X = np.asarray(step.transform(X))
    size = math.prod(shape)
    covariates = X[:, size:] if X[0].size > size else cohort.covariates
    symmetric = "auto" if getattr(last, "symmetric_modes_", None) else False

    y, classify = cohort.outcome[split[0]], cohort.classes is not None
    units = pd.factorize(cohort.units[split[0]])[0]
    grouped = 1 < units.max() + 1 < len(y)
    most = units.max() + 1 if grouped else max(2, np.bincount(y).min()) if classify else len(y)
    stratify = classify and not grouped
    folds = k_folds(min(_INNER_FOLDS, most), y, stratify, units if grouped else None, seed)
    inner = [held for _, held in folds]
    try:
        return make_task(X, shape, symmetric, covariates, y, classify, split, inner, grouped)
    except ValueError as error:
        message = f"The baselines need X without NaN or infinity. Or pass baselines=(). {error}"
        raise ValueError(message) from error


def _null_metrics(cohort: Cohort, folds: list[Split], shuffle: np.ndarray) -> dict[str, float]:
    predicted = [cohort.predict(cohort.fit(train, shuffle), test, shuffle) for train, test in folds]
    tested = np.concatenate([test for _, test in folds])
    return metrics(cohort.outcome[tested], np.concatenate(predicted).astype(float))


def _p_values(scores: pd.DataFrame, null: pd.DataFrame) -> pd.Series:
    observed, draws = scores["value"].to_numpy(), null[scores["metric"]].to_numpy()
    signs = np.where(scores["metric"].isin(LOWER_IS_BETTER), -1, 1)
    # A permutation that ties up to rounding, as empty models do, counts against the model.
    beaten = (signs * (observed - draws) > 1e-6 * np.abs(observed)).sum(axis=0)
    return pd.Series((1 + len(null) - beaten) / (1 + len(null)), scores.index)


def _prediction_tables(
    cohort: Cohort, samples: np.ndarray, folds: np.ndarray, predicted: dict[str, np.ndarray]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    table = pd.DataFrame({"sample": cohort.index.to_flat_index()[samples], "fold": folds})
    if cohort.groups is not None:
        table["group"] = cohort.groups[samples]
    table["observed"] = cohort.y[samples]
    if cohort.classes is None:
        return table.assign(**predicted), {}
    labels = {name: cohort.classes[each.argmax(axis=1)] for name, each in predicted.items()}
    frames = {name: pd.DataFrame(each, columns=cohort.classes) for name, each in predicted.items()}
    return table.assign(**labels), frames
