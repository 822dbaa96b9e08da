"""Folds, permutations and subsamples, each of which keeps a group of samples together."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import check_random_state

from skcr._checks import check_number, examples
from skcr.tensor.cohort import Cohort, make_cohort, steps_of

Split = tuple[np.ndarray, np.ndarray]
# The share of distinct samples in a bootstrap. Its repeated samples would straddle inner folds.
_SUBSAMPLE = 0.632
_LARGEST_FAMILY = 4  # groups that are typically larger are taken for sites


def k_folds(
    n_splits: int, y: np.ndarray, stratify: bool, units: np.ndarray | None, seed: int
) -> list[Split]:
    """Shuffled folds of similar size, of whole units if there are any."""
    if units is None:
        splitter = StratifiedKFold if stratify else KFold
        return list(splitter(n_splits, shuffle=True, random_state=seed).split(y, y))
    # Their own shuffling gives up on equal sizes, so shuffle the units' names instead.
    units = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    return list((StratifiedGroupKFold if stratify else GroupKFold)(n_splits).split(y, y, units))


def outer_folds(cohort: Cohort, cv: Any, seed: int) -> list[Split]:
    """Split the cohort, and refuse folds that leak or that cannot be fitted."""
    units, everyone = cohort.units, np.arange(len(cohort.y))
    kind = "samples" if cohort.groups is None else "groups"
    if cv is None or isinstance(cv, Integral):
        cv = 5 if cv is None else cv
        check_number("cv", cv, 2, integer=True)
        if cv > units.max() + 1:
            raise ValueError(
                f"{cv} folds need at least {cv} {kind}, but there are {units.max() + 1}. Lower cv."
            )
        grouping = None if cohort.groups is None and units.max() + 1 == len(units) else units
        splits = k_folds(int(cv), cohort.outcome, cohort.classes is not None, grouping, seed)
    else:
        splits = check_cv(cv).split(cohort.X, cohort.y, cohort.groups)
    folds = [(everyone[train], everyone[test]) for train, test in splits if len(test)]
    if not folds:
        raise ValueError("cv gave no folds. A generator of folds can be used only once.")
    for number, (train, test) in enumerate(folds):
        if len(train) < 4:
            raise ValueError(
                f"Fold {number} has {len(train)} training samples, too few to tune on."
            )
        if len(leaked := test[np.isin(units[test], units[train])]):
            names = cohort.index[leaked] if cohort.groups is None else cohort.groups[leaked]
            copies = "" if cohort.groups is not None else ", or on exact copies of them"
            raise ValueError(
                f"Fold {number} both trains and tests on the {kind} "
                f"{examples(dict.fromkeys(names))}{copies}. Give cv a number, or a splitter that "
                f"keeps {kind} apart."
            )
        if cohort.classes is not None and len(absent := np.setdiff1d(cohort.y, cohort.y[train])):
            raise ValueError(
                f"Fold {number} has no training sample of class {examples(absent)}. Each class "
                f"needs {kind} in several folds: merge or drop the rare ones."
            )
    return folds


def permutation_scheme(cohort: Cohort, permute: str) -> str:
    """Resolve ``permute`` to "within" or "between" groups, or "freely" when there are none."""
    if cohort.groups is None:
        if permute != "auto":
            raise ValueError(f"permute={permute!r} needs groups.")
        return "freely"
    units = cohort.units
    sizes, first = np.bincount(units), np.unique(units, return_index=True)[1]
    y_varies = (cohort.y != cohort.y[first][units]).any()
    if permute == "auto":
        permute = "within" if y_varies and np.median(sizes) > _LARGEST_FAMILY else "between"
    if permute == "within" and not y_varies:
        raise ValueError(
            "y is constant within each group, so permuting within groups would change nothing. "
            "Use permute='between'."
        )
    if permute == "between" and len(set(sizes)) == len(sizes):
        raise ValueError(
            "Only groups of equal size can be exchanged, and no two are. Keep the same number of "
            "samples from each, or use permute='within' if y varies within groups."
        )
    return permute


def permutation(units: np.ndarray, scheme: str, rng: np.random.RandomState) -> np.ndarray:
    """Return the sample whose tensor each sample is given. A group takes all from one group."""
    if scheme == "within":
        places, donors = np.argsort(units, kind="stable"), np.lexsort([rng.rand(len(units)), units])
    else:  # whole units of equal size change places, and keep their inner order
        sizes = np.bincount(units)
        places = np.lexsort([units, sizes[units]])
        donors = np.lexsort([rng.permutation(len(sizes))[units], sizes[units]])
    shuffle = np.empty(len(units), int)
    shuffle[places] = donors
    return shuffle


def _subsample(cohort: Cohort, rng: np.random.RandomState) -> np.ndarray:
    units = cohort.units
    strata = np.zeros(units.max() + 1, int)
    if cohort.classes is not None:
        # A unit counts as its rarest class, so that no class is left out.
        commonness = np.argsort(np.argsort(np.bincount(cohort.outcome)))
        np.minimum.at(strata, units, commonness[cohort.outcome] - len(commonness))
    chosen = []
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        chosen.append(rng.permutation(members)[: max(1, round(_SUBSAMPLE * len(members)))])
    return np.flatnonzero(np.isin(units, np.concatenate(chosen)))


def fit_resamples(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    n_resamples: int = 50,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> list[Any]:
    """Fit the estimator on random subsamples, to see how often it selects each edge.

    Each subsample holds 63% of the samples, or of the groups, drawn without replacement and within
    classes. Tuning is repeated in each. Each is fitted with ``final_model="single"``, because a
    mean of fold models holds every edge that any of them does, which can be nearly all.

    Parameters
    ----------
    estimator, X, y, covariates, groups, random_state, n_jobs, progress
        As for :func:`run_study`.
    n_resamples : int, default=50
        The number of subsamples.

    Returns
    -------
    list of estimators
        For the ``resamples`` argument of the tables.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> from skcr.datasets import make_tensor_regression
    >>> data = make_tensor_regression(80, (6, 6), random_state=0)
    >>> len(fit_resamples(BoostedTensorRegressor(max_rank=1), data.X, data.y, n_resamples=3))
    3
    """
    check_number("n_resamples", n_resamples, 1, integer=True)
    rng = check_random_state(random_state)
    cohort = make_cohort(estimator, X, y, covariates, groups, rng)
    if hasattr(last := steps_of(cohort.estimator)[-1], "final_model"):
        last.set_params(final_model="single")
    tasks = [(_subsample(cohort, rng),) for _ in range(n_resamples)]
    return cohort.run(Cohort.fit, tasks, n_jobs=n_jobs, label="resamples", progress=progress)
