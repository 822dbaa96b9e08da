"""What all rankers share: fitting to known pairs, scoring, shortlists and held-out ranks."""

import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skcr._checks import check_number, examples
from skcr._labels import as_labels
from skcr.metrics import metric_depth, rank_metric
from skcr.ranking.folds import Fold, Pairs, Placing, place_fold
from skcr.ranking.models import Model, Scores
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.pairs import (
    Named,
    candidate_pool,
    known_rows,
    listed_genes,
    read_pairs,
    unmatched,
)
from skcr.ranking.placing import place_folds


class BaseRanker(BaseEstimator):
    """A sample is a known (disease, gene) pair. Subclasses say which model scores the genes."""

    network: NetworkOfNetworks
    candidates: Any
    _tunes_itself = False  # if so, its model is known only after a fit

    def _make_model(self) -> Model:
        raise NotImplementedError

    def _checked_model(self) -> Model:
        if not isinstance(self.network, NetworkOfNetworks):
            raise ValueError(
                f"network must be a NetworkOfNetworks, not {type(self.network).__name__}. Build "
                "one, or read a folder with skcr.io.read_network."
            )
        return self._make_model()

    def _read(self, X: Any, fitting: bool = False) -> Named:
        return read_pairs(X)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take the known pairs as seeds.

        On a large network the solve waits until scores are asked for, because a cross-validation
        fold needs only a small part of it.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_pairs, 2)
            Known (disease, gene) pairs. A column named ``weight`` holds seed weights.
        y : array-like of shape (n_pairs,), optional
            Rows with 0 are not known pairs.
        sample_weight : array-like of shape (n_pairs,), optional
            Seed weights. They matter relative to the same disease's other seeds.
        """
        return self._fit(self._checked_model(), self._read_known(X, y, sample_weight)[0])

    def _read_known(self, X: Any, y: Any, sample_weight: Any) -> tuple[Named, np.ndarray]:
        named = self._read(X, fitting=True).weighted(sample_weight)
        if not named.weight.any():
            raise ValueError(
                f"All weights are zero, in {named.describe(np.arange(len(named.gene)))}. Give at "
                "least one pair a positive weight."
            )
        is_known = known_rows(y, len(named.gene))
        named = named.take(is_known)
        if not named.weight.any():
            raise ValueError("No row is a seed. Mark known pairs of positive weight with y = 1.")
        return named, is_known

    def _fit(self, model: Model, named: Named) -> Self:
        self._choice = listed_genes(self.candidates, model.network)
        pairs = named.located(model.network)
        self.unmatched_pairs_ = unmatched(named, pairs, model.stars())
        self._model, self._known = model, pairs.distinct()
        # A list, so that a later solve leaves the estimator's own attributes as they are.
        self._solved = [] if model.reduces() else [model.scores(self._known)]
        return self

    def _scores(self) -> Scores:
        if not self._solved:
            self._solved.append(self._model.scores(self._known))
        return self._solved[0]

    @property
    def n_iter_(self) -> int:
        """Iterations of the full solve, or 0 while nothing has needed it."""
        check_is_fitted(self)
        return self._solved[0].n_iter if self._solved else 0

    def predict(self, X: Any) -> np.ndarray:
        """Return the score of each (disease, gene) row. It is 0 outside the center network."""
        check_is_fitted(self)
        named = self._read(X)
        pairs = named.located(self._model.network)
        lacking = (pairs.disease < 0) | (pairs.gene < 0)
        if lacking.any():
            warnings.warn(
                f"{lacking.sum():,} pairs score 0 because the network lacks their disease or gene: "
                f"{named.describe(np.flatnonzero(lacking))}.",
                stacklevel=2,
            )
        return np.where(lacking, 0.0, self._scores().at(pairs.disease, pairs.gene))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean AUC50 of held-out pairs, ranked as by `rank_pairs`.

        Rows with ``y == 0`` are left out, and ``sample_weight`` weights the mean.
        """
        return self._score(X, y, sample_weight, "auc50", None)

    def _score(
        self, X: Any, y: Any, sample_weight: Any, metric: str | Sequence[str], candidates: Any
    ) -> Any:
        check_is_fitted(self)
        named = self._read(X)
        # The weight column says how far to trust a seed, not how much a held-out pair counts.
        named = named._replace(weight=np.ones(len(named.gene))).weighted(sample_weight)
        named = named.take(known_rows(y, len(named.gene)))
        if not named.weight.any():  # an error here would void a whole grid search
            warnings.warn("Every row has y = 0 or weight 0, so the score is 0.", stacklevel=3)
            return 0.0 if isinstance(metric, str) else dict.fromkeys(metric, 0.0)
        ranks = rank_columns(self._place(named, candidates, metric_depth(metric)))

        def mean(name: str) -> float:
            return float(np.average(rank_metric(ranks, name), weights=named.weight))

        return mean(metric) if isinstance(metric, str) else {name: mean(name) for name in metric}

    def rank_pairs(self, X: Any, candidates: Any = None) -> pd.DataFrame:
        """Rank each held-out gene among its disease's candidates.

        Returns the same table as `skcr.model_selection.held_out_ranks`. The disease's other known
        genes, in the fit or in ``X``, are not candidates. A held-out gene that was fitted for
        another disease is hidden there too, so that no splitter can give the answer away.
        """
        check_is_fitted(self)
        named = self._read(X)
        return rank_table(named, self._place(named, candidates))

    def _place(self, named: Named, candidates: Any, depth: float = np.inf) -> list[Placing]:
        model, test = self._model, named.located(self._model.network)
        if len(test.located().gene) == 0 and len(test.gene) > 1:
            warnings.warn(
                f"The network holds none of these pairs, so all are misses: "
                f"{named.describe(np.arange(len(test.gene)))}. Use its identifiers, disease first.",
                stacklevel=3,
            )
        fold = Fold.without_leak(self._known, test, self._pool(candidates, test))
        if model.reduces() or not fold.train.equals(self._known):
            return next(place_folds(model, [fold], depth))
        return place_fold(fold, self._scores().of, model.blur)

    def _pool(self, candidates: Any, *more_known: Pairs) -> np.ndarray:
        network = self._model.network
        choice = self._choice if candidates is None else listed_genes(candidates, network)
        return candidate_pool(choice, len(network._genes), self._known, *more_known)

    def rank(self, disease: Any, top: int | None = 20, candidates: Any = None) -> pd.DataFrame:
        """Return a disease's shortlist, without its own known genes.

        Parameters
        ----------
        disease : str
        top : int or None, default=20
            The number of rows, or None for all candidates.
        candidates : "all", "novel" or list of genes, optional
            By default, the ranker's own.

        Returns
        -------
        DataFrame
            ``gene``, ``score``, ``rank`` (tied genes share the best), ``known_for`` (the other
            diseases that the gene is known for), then the columns of the network's ``gene_info``.
        """
        if top is not None:
            check_number("top", top, 1, integer=True)
        genes, columns = self._shortlist(self._find("disease", disease), candidates, top)
        network, known = self._model.network, self._known.located()
        known = known.take(np.isin(known.gene, genes))
        known_for: dict[int, list[str]] = {gene: [] for gene in genes.tolist()}
        for gene, name in zip(known.gene, network._diseases.to_numpy()[known.disease], strict=True):
            known_for[gene].append(name)
        columns["known_for"] = ["; ".join(names) for names in known_for.values()]
        for name, values in network._describe(genes).items():
            columns[f"{name}_info" if name in columns else name] = values
        return pd.DataFrame(columns)

    def _shortlist(
        self, disease: int, candidates: Any, top: int | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        network, known = self._model.network, self._known.located()
        eligible = self._pool(candidates).copy()
        eligible[known.gene[known.disease == disease]] = False
        genes = np.flatnonzero(eligible)
        scores = self._scores().of(disease)[genes]
        if len(genes) and not scores.any():
            warnings.warn(
                f"No known gene reaches any candidate of {network._diseases[disease]}, so all tie "
                "at 0. Add known genes for it or for similar diseases.",
                stacklevel=3,
            )
        if top is not None and top < len(genes):
            leading = scores >= np.partition(scores, -top)[-top]
            genes, scores = genes[leading], scores[leading]
        order = np.argsort(-scores, kind="stable")[:top]
        genes, scores = genes[order], scores[order]
        rank = 1 + np.searchsorted(-scores, -scores * (1 + self._model.blur))
        return genes, {"gene": network._genes.to_numpy()[genes], "score": scores, "rank": rank}

    def _find(self, kind: str, name: Any) -> int:
        check_is_fitted(self)
        network = self._model.network
        labels = as_labels([name], f"The {kind}")
        (position,) = network._positions(kind, labels)
        if position < 0:
            raise ValueError(
                f"The network has no {kind} {labels[0]!r}. {_hint(network, kind, *labels)}."
            )
        return int(position)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # rows are labels, not numbers
        tags.input_tags.string = True
        return tags


def _hint(network: NetworkOfNetworks, kind: str, label: str) -> str:
    """Suggest identifiers that are like the label, or whose description holds it."""
    index, info = getattr(network, f"{kind}s"), getattr(network, f"{kind}_info")
    wanted, close = label.casefold(), []
    if info is not None:
        described = info[info[kind].isin(index)].set_index(kind).select_dtypes(exclude="number")
        texts = [entry for _, column in described.items() for entry in column.dropna().items()]
        matches = [
            (len(str(text)), key, text) for key, text in texts if wanted in str(text).casefold()
        ]
        close = [f"{key} ({text})" for _, key, text in sorted(matches)]
    by_case = dict(zip(index.str.casefold(), index, strict=True))
    close += [by_case[key] for key in get_close_matches(wanted, by_case, 3)]
    return f"The closest are {examples(close)}" if close else f"It has {examples(index)}"


def final_ranker(estimator: Any, X: Any) -> tuple[BaseRanker, Any]:
    """Find the ranker in a fitted pipeline or search, and transform the pairs on the way to it."""
    while not isinstance(estimator, BaseRanker):
        if isinstance(estimator, Pipeline):
            given, X = X, estimator[:-1].transform(X) if len(estimator) > 1 else X
            labelled = isinstance(given, pd.DataFrame) and isinstance(X, pd.DataFrame)
            reordered = (
                labelled and not X.index.equals(given.index) and X.index.isin(given.index).all()
            )
            if len(X) != len(given) or (reordered and not isinstance(X.index, pd.RangeIndex)):
                raise ValueError(
                    "A step of the pipeline drops or reorders pairs, so ranks would go to the "
                    "wrong ones. Filter and sort the pairs before cross-validation."
                )
            estimator = estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise ValueError(
                f"{type(estimator).__name__} is not a skcr ranker, nor a pipeline or a refitted "
                "search that ends in one."
            )
    return estimator, X


def rank_columns(placings: Sequence[Placing]) -> dict[str, np.ndarray]:
    score, above, ties, n_candidates = map(np.array, zip(*placings, strict=True))
    return {"score": score, "rank": above + 1, "n_ties": ties, "n_candidates": n_candidates}


def rank_table(named: Named, placings: Sequence[Placing]) -> pd.DataFrame:
    return pd.DataFrame({"disease": named.disease, "gene": named.gene, **rank_columns(placings)})
