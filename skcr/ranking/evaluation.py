"""Held-out ranks for every known pair, with folds solved in batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from skcr._parallel import run_tasks, serial_blas
from skcr.ranking.base import BaseRanker, final_ranker, rank_table
from skcr.ranking.folds import Fold, Pairs, Placing
from skcr.ranking.models import Model
from skcr.ranking.pairs import Named, candidate_pool, listed_genes, read_pairs, unmatched
from skcr.ranking.placing import place_folds
from skcr.ranking.splitters import GeneKFold, LeaveOneGeneOut

_PAIRS_PER_TASK = 16
_MIN_BLOCKS, _MAX_BLOCKS = 12, 32
_COLUMNS_PER_FOLD = 16  # a block's full solve is to cost each of its folds about this much
_SHALLOW = 300  # most folds of a metric this shallow settle too early to gain from a block


class Split(NamedTuple):
    """A fold. It lists the rows that are hidden, which are far fewer than those that are not."""

    hidden: np.ndarray
    test: np.ndarray

    def train(self, n_rows: int) -> np.ndarray:
        return np.delete(np.arange(n_rows), self.hidden)


class Task(NamedTuple):
    splits: np.ndarray
    is_block: bool = False


def make_splits(cv: Any, named: Named, is_known: np.ndarray | None = None) -> list[Split]:
    """Draw the folds once. Listed rows are rows of X, of which ``is_known`` were kept."""
    cv = LeaveOneGeneOut() if cv is None else cv
    cv = GeneKFold(int(cv)) if isinstance(cv, int | np.integer) else cv
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(f"cv must be a splitter, a number or (train, test) rows, not {cv!r}.")
    if hasattr(cv, "split") or is_known is None:
        is_known = np.ones(len(named.gene), bool)
    if hasattr(cv, "split"):
        table = pd.DataFrame({"disease": named.disease, "gene": named.gene})
        by_group = "groups" in get_routing_for_object(cv).consumes("split", ["groups"])
        cv = cv.split(table, groups=named.gene) if by_group else cv.split(table)
    place, splits = np.cumsum(is_known) - 1, []
    for train, test in cv:
        hidden = is_known.copy()
        hidden[train] = False
        if len(tested := place[test][is_known[test]]):
            splits.append(Split(place[hidden], tested))
    if not splits:
        raise ValueError(
            "cv has no fold that tests a known pair. Use GeneKFold or LeaveOneGeneOut."
        )
    return splits


@dataclass
class Batched:
    """Places folds straight from a model, with no estimator per fold."""

    model: Model
    pairs: Pairs
    choice: np.ndarray | str
    depth: float = np.inf

    def tasks(self, splits: Sequence[Split]) -> list[Task]:
        """Group the splits by what they can share. The groups do not depend on ``n_jobs``."""
        first = self.pairs.take([split.test[0] for split in splits])
        order = np.argsort(first.gene, kind="stable")
        if self.model.reduces() and not self.model.is_narrow():
            if n_blocks := self._n_blocks(splits):
                block = np.unique(first.gene[order], return_inverse=True)[1] % n_blocks
                blocks = [order[block == number] for number in np.unique(block)]
                return [Task(part, True) for part in sorted(blocks, key=len, reverse=True)]
            # Folds of one disease share a basis, and those of one tissue fill the same tiles.
            order = np.lexsort((first.disease, self.model.stars().group[first.disease]))
        size = max(1, _PAIRS_PER_TASK * len(splits) // sum(len(split.test) for split in splits))
        return [Task(part) for part in np.split(order, range(size, len(order), size))]

    def _n_blocks(self, splits: Sequence[Split]) -> int:
        """Return how many blocks of genes should each get a full solve without them, if any.

        That pays when there are many more folds than the solve has room for reduced systems.
        """
        n_genes = len(np.unique(self.pairs.gene))
        n_blocks = (
            _COLUMNS_PER_FOLD * min(n_genes, len(splits)) // len(self.model.network._diseases)
        )
        n_blocks = min(n_blocks // 4 * 4, _MAX_BLOCKS)  # so that few workers stay evenly busy
        is_sparse = max(len(np.unique(self.pairs.gene[split.hidden])) for split in splits) == 1
        return n_blocks if n_blocks >= _MIN_BLOCKS and is_sparse and self.depth > _SHALLOW else 0

    def place(self, splits: Sequence[Split], is_block: bool) -> list[list[Placing]]:
        common, n_rows = None, len(self.pairs.gene)
        if is_block:
            absent = np.concatenate([rows for split in splits for rows in split])
            common = self.pairs.hiding(self.pairs.gene[absent]).distinct()

        def fold(split: Split) -> Fold:
            train, test = self.pairs.take(split.train(n_rows)), self.pairs.take(split.test)
            pool = candidate_pool(self.choice, len(self.model.network._genes), train, test)
            return Fold.without_leak(train.distinct(), test, pool)

        return list(place_folds(self.model, map(fold, splits), self.depth, common))

    def __sizeof__(self) -> int:
        return self.model.network.__sizeof__()


@dataclass
class _Refitted:
    """Places folds by fitting a pipeline, a search or a self-tuning ranker in each."""

    estimator: Any
    pairs: Any
    n_rows: int
    candidates: Any

    def tasks(self, splits: Sequence[Split]) -> list[Task]:
        return [Task(np.array([number])) for number in range(len(splits))]

    def place(self, splits: Sequence[Split], is_block: bool) -> list[list[Placing]]:
        placings = []
        for split in splits:
            fitted = clone(self.estimator).fit(_safe_indexing(self.pairs, split.train(self.n_rows)))
            ranker, test = final_ranker(fitted, _safe_indexing(self.pairs, split.test))
            placings.append(ranker._place(ranker._read(test), self.candidates))
        return placings

    def __sizeof__(self) -> int:
        return 1_000_000  # it holds a network, so Dask should send it only once


def place_splits(
    job: Batched | _Refitted, splits: Sequence[Split], n_jobs: int | None, progress: bool
) -> list[list[Placing]]:
    """Place the test pairs of every split."""
    tasks = job.tasks(splits)
    calls = [(job, [splits[number] for number in task.splits], task.is_block) for task in tasks]
    with serial_blas():
        results = run_tasks(type(job).place, calls, n_jobs=n_jobs, label="folds", progress=progress)
    order = np.concatenate([task.splits for task in tasks])
    by_number = dict(zip(order, (placings for task in results for placings in task), strict=True))
    return [by_number[number] for number in range(len(splits))]


def held_out_ranks(
    ranker: Any,
    pairs: Any,
    *,
    cv: Any = None,
    candidates: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Rank each known gene while it is hidden.

    Parameters
    ----------
    ranker : ranker
        Or a ``Pipeline`` or ``GridSearchCV`` that ends in one. It is not changed. Whatever it
        learns or tunes, it does again in each fold.
    pairs : DataFrame or array-like of shape (n_pairs, 2)
    cv : splitter, int or list of (train, test) rows, optional
        By default `LeaveOneGeneOut`; a number means `GeneKFold`. It must test each pair once.
        Whatever the splitter, a tested gene is hidden from every disease.
    candidates : "all", "novel" or list of genes, optional
        The held-out gene's rivals, by default the ranker's own candidates. The held-out gene
        always takes part, and the disease's other known genes never do.
    n_jobs : int, optional
        Folds run through joblib, in threads unless a backend is set. By default, the ranker's.
    progress : bool, default=True
        Show a bar once the run has lasted two seconds.

    Returns
    -------
    DataFrame
        A row per pair, in input order: ``disease``, ``gene``, ``score``, ``rank`` (1 + the
        candidates strictly above), ``n_ties`` and ``n_candidates``. A pair whose disease or gene
        the network lacks is not a candidate, and has the rank ``n_candidates + 1``.

    Examples
    --------
    >>> from skcr import CRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> from skcr.metrics import summarize_ranks
    >>> from skcr.model_selection import held_out_ranks
    >>> data = make_disease_genes(random_state=0)
    >>> ranks = held_out_ranks(CRstarRanker(data.network), data.pairs)
    >>> bool(summarize_ranks(ranks)["auc100"] > 0.3)
    True
    """
    named = read_pairs(pairs).weighted(None)
    n_rows = len(named.gene)
    splits = make_splits(cv, named)
    tested = np.concatenate([split.test for split in splits])
    if not np.array_equal(np.sort(tested), np.arange(n_rows)):
        raise ValueError("cv must test each pair exactly once. Use LeaveOneGeneOut or GeneKFold.")
    job: Batched | _Refitted = _Refitted(ranker, pairs, n_rows, candidates)
    if isinstance(ranker, BaseRanker) and not ranker._tunes_itself:
        model = ranker._checked_model()
        located = named.located(model.network)
        unmatched(named, located, model.stars())
        choice = listed_genes(
            ranker.candidates if candidates is None else candidates, model.network
        )
        job = Batched(model, located, choice)
    n_jobs = getattr(ranker, "n_jobs", None) if n_jobs is None else n_jobs
    placings = [placing for fold in place_splits(job, splits, n_jobs, progress) for placing in fold]
    return rank_table(named, [placings[at] for at in np.argsort(tested)])
