"""Self-contained HTML reports, with figures, tables, parameters and versions."""

import base64
import io
import math
import platform
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from html import escape
from importlib.metadata import version
from typing import Any

import pandas as pd

import skcr
from skcr import plotting
from skcr._files import PathLike, atomic_path

__all__ = ["write_ranking_report", "write_study_report"]

_ROWS = 25
_PACKAGES = ["scikit-learn", "numpy", "scipy", "pandas", "numba", "tensorly", "matplotlib"]
# The page runs no script and loads nothing, whatever text it is given.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; margin-bottom: .3rem }
h2 { font-size: 1.2rem; margin-top: 2.4rem; border-bottom: 1px solid #ddd; break-after: avoid }
figure { margin: 1.6rem 0; break-inside: avoid }
img { max-width: 100%; height: auto }
figcaption, .note { color: #555; font-size: .88rem }
.table { overflow-x: auto; margin: 1rem 0 .4rem }
table { border-collapse: collapse; font-size: .88rem; font-variant-numeric: tabular-nums;
        border-block: 1.5px solid #333 }
th, td { padding: .2rem .55rem; text-align: left; vertical-align: top; overflow-wrap: normal }
th { border-bottom: 1px solid #333 }
tbody tr:nth-child(even) { background: #f5f5f5 }
.number { text-align: right }
td.number { white-space: nowrap }
"""


def _paragraph(text: str, kind: str = "text") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def _heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def _as_text(column: pd.Series) -> pd.Series:
    """Give a column of floats equal decimals, unless that would round one of them to nothing."""
    if column.dtype.kind != "f":
        return column.map(str)
    sizes = column.abs()[column.abs() > 0]
    digits = max(0, 2 - math.floor(math.log10(sizes.max()))) if len(sizes) else 0
    form = f"z,.{digits}f" if digits < 7 and (sizes >= 10.0**-digits).all() else "z.3g"
    return column.map(lambda value: "" if math.isnan(value) else format(value, form))


def _table(frame: pd.DataFrame, note: str = "", numbers: Iterable[str] = ()) -> str:
    numbers = {*numbers, *frame.select_dtypes("number")}
    kinds = [' class="number"' * (name in numbers) for name in frame]

    def row(tag: str, cells: Iterable[Any]) -> str:
        pairs = zip(kinds, cells, strict=True)
        inner = "".join(f"<{tag}{kind}>{escape(str(cell))}</{tag}>" for kind, cell in pairs)
        return f"<tr>{inner}</tr>"

    columns = [_as_text(column) for _, column in frame.items()]
    body = "\n".join(row("td", cells) for cells in zip(*columns, strict=True))
    table = f"<table><thead>{row('th', frame)}</thead>\n<tbody>{body}</tbody></table>"
    return f'<div class="table">{table}</div>' + (_paragraph(note, "note") if note else "")


def _facts(kind: str, facts: Mapping[Any, Any]) -> str:
    rows = [(str(name), str(value)) for name, value in facts.items()]
    return _table(pd.DataFrame(rows, columns=[kind, "value"], dtype=object))


def _figure(draw: Callable[..., Any], caption: str) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    # Text is left to the browser, whose fonts cover more scripts than matplotlib's do.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "skcr"}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw(ax=Figure()).figure_
        figure.savefig(svg, format="svg", dpi=200, bbox_inches="tight", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    image = f'<img alt="{escape(caption.split(". ")[0])}" src="{source}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"


def _write(
    path: PathLike,
    title: str,
    sections: list[str],
    estimators: Mapping[Any, Any],
    inputs: Mapping[Any, Any] | None,
) -> None:
    closing = [_heading("Parameters and versions")]
    if inputs:
        closing.append(_facts("input", inputs))
    for name, estimator in estimators.items():
        parameters = {"class": type(estimator).__name__} | estimator.get_params(deep=False)
        closing.append(_facts(str(name), parameters))
    versions = {"skcr": skcr.__version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _PACKAGES}
    closing.append(_paragraph(", ".join(map(" ".join, versions.items())), "note"))
    page = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>",
        f"<body><h1>{escape(title)}</h1>",
        *sections,
        *closing,
        "</body></html>\n",
    ]
    with atomic_path(path) as temporary:
        temporary.write_text("\n".join(page), encoding="utf-8", errors="backslashreplace")


def write_study_report(
    path: PathLike,
    study: Any,
    *,
    labels: Any = None,
    resamples: Sequence[Any] | None = None,
    title: str = "Prediction study",
    inputs: Mapping[Any, Any] | None = None,
) -> None:
    """Write the result of ``run_study`` as one HTML file.

    Parameters
    ----------
    path : path
        The file, which is replaced only once the page is complete.
    study : Study
    labels, resamples : optional
        As for ``edge_table``.
    title : str
    inputs : dict, optional
        Anything else to record, such as the names of the input files.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from skcr import BoostedTensorRegressor
    >>> from skcr.datasets import make_tensor_regression
    >>> from skcr.tensor import run_study
    >>> data = make_tensor_regression(60, (5, 5), random_state=0)
    >>> study = run_study(BoostedTensorRegressor(), data.X, data.y, cv=2, refit=False)
    >>> with TemporaryDirectory() as folder:
    ...     write_study_report(f"{folder}/study.html", study, inputs={"data": "simulated"})
    """
    from skcr.tensor.cohort import steps_of

    plotting.require_matplotlib()
    settings, summary = study.settings, study.summary()
    unit = "samples" if settings["n_groups"] is None else "whole groups"
    note = (
        f"Scores of all out-of-fold predictions, with {100 * settings['confidence']:g}% intervals "
        f"from a bootstrap of {unit}. Every model was tuned inside the same training folds."
    )
    if settings["n_permutations"]:
        scheme = settings["permute"] + " groups" * (settings["n_groups"] is not None)
        note += f" p is from {settings['n_permutations']:,} permutations of the tensors {scheme}."
    sections = [
        _paragraph(_describe(settings)),
        _heading("Accuracy"),
        _table(summary, note, summary.columns[1:]),
        _figure(partial(plotting.ScoreDisplay.from_study, study), "Each model's held-out score."),
        _figure(
            partial(plotting.PredictionDisplay.from_study, study),
            "Out-of-fold predictions against the observed outcome.",
        ),
    ]
    if study.model is not None and hasattr(steps_of(study.model)[-1], "coef_tensor_"):
        sections += _model_sections(study.model, labels, resamples)
    steps = dict(enumerate(steps_of(settings["estimator"]), 1))
    estimators = {f"step {n}" if len(steps) > 1 else "estimator": step for n, step in steps.items()}
    if hasattr(settings["estimator"], "refit"):
        estimators["search"] = settings["estimator"]
    recorded = {**(inputs or {}), "random_state": settings["random_state"]}
    _write(path, title, sections, estimators, recorded)


def _describe(settings: Mapping[str, Any]) -> str:
    outcome = "The outcome" + ("" if settings["outcome"] is None else f", {settings['outcome']},")
    groups = f" in {settings['n_groups']:,} groups" if settings["n_groups"] else ""
    text = (
        f"{outcome} was predicted from {settings['n_samples']:,} samples{groups}, each of shape "
        f"{' x '.join(map(str, settings['shape']))}, over {settings['n_folds']} folds."
    )
    names = settings["covariates"]
    return f"{text} Covariates: {', '.join(names)}." if names else text


def _model_sections(model: Any, labels: Any, resamples: Sequence[Any] | None) -> list[str]:
    from skcr.tensor.tables import edge_table, parts_of, region_table

    edges = edge_table(model, labels, resamples=resamples).query("effect != 0")
    regions = region_table(model, labels, resamples=resamples).query("strength > 0")
    note = "effect is per unit of the input, and scaled_effect per unit of its scale."
    if resamples is not None:
        note += f" frequency is the share of {len(resamples)} subsamples that select it."
    sections = []
    for target, part in parts_of(model).items():
        own_edges, own_regions = (
            table if target is None else table[table["class"] == target].drop(columns="class")
            for table in (edges, regions)
        )
        against = "" if target is None else f": {target} against the rest"
        sections += [_heading(f"The model fitted on all samples{against}")]
        if len(classes := getattr(part.model, "classes_", [])) == 2:
            sections.append(_paragraph(f"Effects are on the log-odds of {classes[1]}."))
        sections.append(_paragraph(f"Rank {part['rank_']}. {part['stop_reason_']}"))
        if len(own_edges):
            draw = partial(plotting.CoefficientDisplay.from_estimator, model, labels, target=target)
            large = labels is not None and max(part.model.tensor_shape_) > 40
            caption = "Effects" + (", for the 30 strongest members of each mode." if large else ".")
            shown = f"The strongest {min(_ROWS, len(own_edges))} of {len(own_edges):,} entries"
            sections += [
                _figure(partial(draw, top=30 if large else None), caption),
                _table(own_edges.head(_ROWS), f"{shown}. {note}"),
                _table(
                    own_regions.groupby("mode", sort=False).head(10),
                    "The strongest members of each mode, by the sum of absolute scaled effects.",
                ),
            ]
        if part["rank_"]:
            draw = partial(plotting.PathwayDisplay.from_estimator, model, labels, target=target)
            sections.append(_figure(draw, "The heaviest pathways. Each is one unit-rank tensor."))
        if len(part["rank_curve_"]["rank"]):
            draw = partial(plotting.CrossValidationDisplay.from_estimator, model, target=target)
            caption = "Inner cross-validation. Dots mark the choices; bands are a standard error."
            sections.append(_figure(draw, caption))
    return sections


def write_ranking_report(
    path: PathLike,
    ranks: Any,
    *,
    rankers: Mapping[Any, Any] | None = None,
    title: str = "Gene ranking evaluation",
    inputs: Mapping[Any, Any] | None = None,
) -> None:
    """Write the held-out ranks of one or more rankers as one HTML file.

    Parameters
    ----------
    path : path
        The file, which is replaced only once the page is complete.
    ranks : DataFrame, dict of DataFrame or RankerComparison
        From ``held_out_ranks`` or ``compare_rankers``.
    rankers : dict, optional
        The rankers by name, whose parameters are recorded.
    title : str
    inputs : dict, optional
        Anything else to record, such as the names of the input files.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from skcr.datasets import make_disease_genes
    >>> from skcr.model_selection import held_out_ranks
    >>> data = make_disease_genes(8, 150, random_state=0)
    >>> ranks = held_out_ranks(skcr.CRstarRanker(data.network), data.pairs)
    >>> with TemporaryDirectory() as folder:
    ...     write_ranking_report(f"{folder}/ranks.html", ranks)
    """
    from skcr.metrics import summarize_ranks
    from skcr.plotting.accuracy import metric_name
    from skcr.plotting.ranking import ranks_by_name

    plotting.require_matplotlib()
    tables = ranks_by_name(ranks)
    name, first = next(iter(tables.items()))
    summary = pd.DataFrame({str(each): summarize_ranks(table) for each, table in tables.items()})
    counts = {"n_pairs": "Pairs", "n_unrankable": "Unrankable pairs", "median_rank": "Median rank"}
    rows = [
        [counts[metric], *(f"{value:,.10g}" for value in values)]
        if metric in counts
        else [metric_name(metric), *(f"{value:.3f}" for value in values)]
        for metric, values in summary.iterrows()
    ]
    note = (
        "AUCn is the area under the ROC curve up to n false positives. Ties are averaged, and a "
        "gene that the network cannot rank counts as a miss."
    )
    sections = [
        _paragraph(
            f"{len(first):,} known pairs of {first['disease'].nunique():,} diseases and "
            f"{first['gene'].nunique():,} genes were held out, and ranked among up to "
            f"{first['n_candidates'].max():,} candidates."
        ),
        _heading("Accuracy"),
        _table(pd.DataFrame(rows, columns=["metric", *summary]), note, summary.columns),
        _figure(
            partial(plotting.RecallCurveDisplay.from_ranks, tables),
            "The share of held-out genes that a shortlist of each length holds.",
        ),
    ]
    if hasattr(ranks, "summary"):
        note = f"Paired bootstrap intervals over genes. Differences are from {name}."
        sections += [
            _heading("Comparison"),
            _figure(partial(plotting.ScoreDisplay.from_comparison, ranks), "Each ranker's score."),
            _table(ranks.summary.assign(metric=ranks.summary["metric"].map(metric_name)), note),
        ]
    best = first.iloc[
        (first["rank"] + first["n_ties"] / 2).to_numpy().argsort(kind="stable")[:_ROWS]
    ]
    sections += [_heading("Best recovered pairs"), _table(best, f"As ranked by {name}.")]
    _write(path, title, sections, rankers or {}, inputs)
