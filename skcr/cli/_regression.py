"""``skcr regress``."""

import re
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from skcr import BoostedTensorClassifier, BoostedTensorRegressor, io, tensor
from skcr._checks import examples
from skcr._columns import find_column, plain
from skcr.cli._output import check_outputs, emit, note
from skcr.cli._parser import TRANSFORMS
from skcr.io._archive import read_archive
from skcr.tensor.baselines import BASELINES

_TABLES = ["edge_table", "region_table", "pathway_table"]
_LIKE_A_NUMBER = re.compile(r"[-+\u2212<>]? ?[\d.,' ]*\d([eE][-+]?\d+)? ?%?")  # 1 656, <5, 12%


def regress(args: Namespace) -> None:
    """Run a study, and print its scores."""
    outputs = ["out", "predictions", "unmatched", *_TABLES]
    check_outputs(args, outputs, [args.participants, args.regions, *args.data])
    tables = [name for name in _TABLES if getattr(args, name)]
    if args.resamples and not (tables or args.report):
        raise ValueError("--resamples adds to the model's tables. Give --edge-table or --report.")
    data = _read(args)
    check_outputs(args, outputs, data.files)
    _clear_diagonal(data.X)
    X, y, variables = _choose_variables(args, data)
    classify = args.classify or y.dtype.kind not in "iuf"
    shape = " x ".join(map(str, X.shape[1:]))
    verb = "Classifying" if classify else "Predicting"
    note(args, f"{verb} {y.name} for {len(y):,} subjects of shape {shape}.")

    estimator = _make_estimator(args, classify)
    running = {"random_state": args.seed, "n_jobs": args.jobs, "progress": not args.quiet}
    names = {plain(name): name for name in BASELINES}
    study = tensor.run_study(
        estimator,
        X,
        y,
        cv=args.cv,
        baselines=args.baselines and [names[plain(x)] for x in args.baselines if x != "none"],
        n_permutations=args.permutations,
        refit=bool(tables or args.report),
        **variables,
        **running,
    )
    resamples = None
    if args.resamples:
        resamples = tensor.fit_resamples(
            estimator, X, y, n_resamples=args.resamples, **variables, **running
        )
    labels = _labels(data)
    files = {
        getattr(args, name): getattr(tensor, name)(study.model, labels, resamples=resamples)
        for name in tables
    }
    files |= {args.predictions: _predictions(study), args.unmatched: data.unmatched}
    if args.report:
        from skcr.report import write_study_report

        inputs = {"Command": args.command_line}
        write_study_report(args.report, study, labels=labels, resamples=resamples, inputs=inputs)
    for path, table in files.items():
        if path is not None:
            io.write_table(table, path)
    emit(study.scores, args.out, study.summary())


def _read(args: Namespace) -> Any:
    options = {"id_column": args.id_column, "regions": args.regions, "variable": args.variable}
    if len(args.data) == 1 and args.data[0].lower().endswith(".npz"):
        return read_archive(args.data[0], args.participants, **options)
    sources = {}
    for text in args.data:
        named = None if Path(text).exists() else re.fullmatch(r"([\w -]+)=(.+)", text)
        name, path = named.groups() if named else (Path(text).name, text)
        if not re.search(r"[*?\[]", path) and not Path(path).expanduser().is_dir():
            raise ValueError(
                f"{path} is not a folder. Give a folder, a pattern in quotes such as "
                "'data/*_fa.csv', or one .npz file."
            )
        if name in sources:
            raise ValueError(f"Two modalities are called {name}. Name them, as in fa={path}.")
        sources[name] = path
    if args.participants is None or args.target is None:
        raise ValueError("A file per subject needs --participants FILE and --target COLUMN.")
    return io.read_subjects(sources if len(sources) > 1 else path, args.participants, **options)


def _clear_diagonal(X: np.ndarray) -> None:
    """Fisher's z of a region with itself is infinite, and many programs write NaN there."""
    if X.ndim > 2 and X.shape[1] == X.shape[2] > 1:
        diagonal = np.einsum("nii...->ni...", X)  # a view
        # Rounding leaves some of those infinities finite, and they say nothing either.
        if (blank := (~np.isfinite(diagonal)).mean(axis=(0, 1)) > 0.5).any():
            np.copyto(diagonal, 0, where=blank)
            warnings.warn("The diagonal is infinite or missing, and is taken as 0.", stacklevel=2)


def _choose_variables(args: Namespace, data: Any) -> tuple[Any, pd.Series, dict[str, Any]]:
    """Return X, the outcome, and the covariates and groups, for the subjects who have them all."""
    people = data.participants
    if people.index.name is not None:  # the identifiers may serve as groups
        people = people.assign(**{people.index.name: people.index})
    target = _column(people, args.target or "y", "--target")
    factors = [_column(people, name, "--factors") for name in args.factors]
    covariates = [_column(people, name, "--covariates") for name in args.covariates]
    for name in [*covariates, *[target] * (not args.classify)]:
        if name not in factors:
            _check_numbers(people[name])
    covariates = list(dict.fromkeys(covariates + factors))
    groups = [_column(people, args.groups, "--groups")] if args.groups else []
    if target in covariates:
        raise ValueError(f"{target} is the target, so it cannot be a covariate.")
    gaps = people[list(dict.fromkeys([target, *covariates, *groups]))].isna()
    gaps["a matrix without NaN or infinity"] = [not np.isfinite(own).all() for own in data.X]
    X, lacking = data.X, gaps.any(axis=1).to_numpy()
    if lacking.any():
        columns, names = " or ".join(gaps.columns[gaps.any()]), examples(people.index[lacking])
        who = f"{lacking.sum():,} subjects lack {columns} ({names})"
        if not args.drop_missing:
            raise ValueError(f"{who}. Fill that in, or leave them out with --drop-missing.")
        warnings.warn(f"{who}, and are left out.", stacklevel=2)
        dropped = pd.DataFrame({"participant": people.index[lacking], "reason": "missing values"})
        data.unmatched = pd.DataFrame(
            [*data.unmatched.to_dict("records"), *dropped.to_dict("records")],
            columns=data.unmatched.columns,
        )
        X, people = X[~lacking], people[~lacking]
    variables = {
        "covariates": people[covariates].astype(dict.fromkeys(factors, "category"))
        if covariates
        else None,
        "groups": people[groups[0]] if groups else None,
    }
    return X, people[target].astype("category") if args.classify else people[target], variables


def _column(people: pd.DataFrame, name: str, option: str) -> str:
    if name in people:
        return name
    if (position := find_column(people.columns, [plain(name)])) is None:
        raise ValueError(
            f"{option}: there is no column {name!r}, only {examples(people.columns, 30)}."
        )
    return people.columns[position]


def _check_numbers(column: pd.Series) -> None:
    """A stray word must not turn a column of ages into hundreds of classes."""
    if column.dtype.kind not in "biuf":
        cells = column.dropna().astype(str)
        numeric = cells.map(_LIKE_A_NUMBER.fullmatch).notna()
        if numeric.sum() * 2 > len(cells):
            odd = examples(map(repr, (cells if numeric.all() else cells[~numeric]).unique()))
            raise ValueError(
                f"{column.name} holds numbers, but not only plain ones ({odd}). "
                "Correct or empty those cells. If they are categories, use --factors or --classify."
            )


def _make_estimator(args: Namespace, classify: bool) -> Any:
    kind = BoostedTensorClassifier if classify else BoostedTensorRegressor
    given = {"background": args.background, "max_rank": args.max_rank}
    if args.single:
        given["final_model"] = "single"
    model = kind(random_state=args.seed, **{k: v for k, v in given.items() if v is not None})
    steps = [getattr(tensor, TRANSFORMS[name])() for name in args.transform]
    return make_pipeline(*steps, model) if steps else model


def _labels(data: Any) -> list[Any]:
    """Return the names along each mode. Regions name the second too, if the matrices are square."""
    shape = data.X.shape[1:]
    labels: list[Any] = [None] * len(shape)
    labels[0] = data.regions
    if len(shape) > 1 and shape[0] == shape[1]:
        labels[1] = data.regions
    if data.modalities:
        labels[-1] = data.modalities
    return labels


def _predictions(study: Any) -> pd.DataFrame:
    chances = study.probabilities.get("skcr") if study.probabilities else None
    if chances is None:
        return study.predictions
    return study.predictions.assign(**{f"P({k})": v.to_numpy() for k, v in chances.items()})
