"""Every command's arguments. An option that is left out keeps the library's default."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from skcr import __version__

METHODS = ["crstar", "cr", "wcrstar", "tuned", "prince", "propagation", "degree"]
BASELINES = ["mean", "covariates", "ridge", "elastic-net", "cpm", "none"]
TRANSFORMS = {"fisher-z": "FisherZ", "log": "LogTransform", "max": "MaxNormalizer"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skcr: error: {message}. See `{self.prog} --help`.\n")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser. Its result names the ``module`` that holds the ``command``."""
    parser = _Parser(
        "skcr",
        description="Disease-gene ranking and sparse low-rank tensor regression.",
        epilog="Tables go to standard output or --out, and progress to standard error. A table's "
        "file may be .tsv, .csv or .xlsx.",
    )
    parser.add_argument("--version", action="version", version=f"skcr {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module, add, summary in [
        ("demo", "_demo", _demo, "do both jobs on generated data"),
        ("check", "_ranking", _check, "read a network folder and report what it holds"),
        ("rank", "_ranking", _rank, "shortlist candidate genes for a disease"),
        ("evaluate", "_ranking", _evaluate, "measure how well held-out known genes are found"),
        ("regress", "_regression", _regress, "predict an outcome from subjects' matrices"),
    ]:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        command.set_defaults(module=module)
        add(command)
        command.add_argument(
            "--jobs",
            "--n-jobs",
            type=_jobs,
            default=-1,
            metavar="N",
            help="cores to use (default: all)",
        )
        command.add_argument("--quiet", action="store_true", help="show no progress")
    return parser


def _whole(low: int, *words: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        if text in words:
            return text
        if not (text.isdecimal() and int(text) >= low):
            wanted = " or ".join([f"a whole number from {low}", *words])
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")
        return int(text)

    return convert


def _jobs(text: str) -> int:
    return int(_whole(1, "-1")(text))


def _demo(parser: Any) -> None:
    parser.add_argument(
        "--save", metavar="FOLDER", help="keep the data there, as examples of input"
    )


def _folder(parser: Any) -> None:
    parser.add_argument("folder", help="a network folder, which holds disease_networks.tsv")
    parser.add_argument(
        "--associations",
        metavar="FILE",
        help="known pairs (default: the folder's associations.tsv)",
    )
    parser.add_argument("--out", metavar="FILE", help="write the table there")


def _ranker(parser: Any, **method: Any) -> None:
    add = parser.add_argument_group("ranker").add_argument
    add("--method", choices=METHODS, type=str.lower, metavar="NAME", **method)
    add(
        "--candidates",
        default="all",
        metavar="WHICH",
        help="all (default), novel, or a file of genes",
    )
    add("--alpha", type=float, help="pull of the auxiliary networks")
    add("--beta", type=float, help="pull of similar diseases")
    add("--c", type=float, help="how far scores spread, below 1")
    add("--gamma", type=float, help="how even wcrstar keeps the networks' weights")
    add("--tol", type=float, help="the solver's tolerance")
    add("--max-iter", type=_whole(1), metavar="N", help="the solver's most iterations")
    add(
        "--auxiliary-genes",
        action="store_const",
        const=True,
        help="also rank genes that only auxiliary networks hold",
    )


def _check(parser: Any) -> None:
    _folder(parser)
    parser.add_argument("--unmatched", metavar="FILE", help="write the pairs that cannot be seeds")


def _rank(parser: Any) -> None:
    _folder(parser)
    add = parser.add_argument
    add(
        "--disease",
        required=True,
        action="append",
        metavar="ID",
        help="its identifier; repeat the option for several, or give all",
    )
    add("--top", type=_whole(1, "all"), default=20, metavar="N", help="rows, or all (default: 20)")
    add("--null-draws", type=_whole(1), metavar="N", help="add z, p and FDR from random seeds")
    add("--seed", type=_whole(0), default=0, metavar="N", help="for the draws (default: 0)")
    add("--explain", metavar="GENE", help="instead of the shortlist, split this gene's score")
    add("--cytoscape", metavar="FILE", help="write the subnetwork as .graphml or .cyjs")
    _ranker(parser, default="crstar", help=f"{', '.join(METHODS)} (default: crstar)")


def _evaluate(parser: Any) -> None:
    _folder(parser)
    add = parser.add_argument
    add(
        "--cv",
        type=_whole(2, "gene", "disease"),
        default="gene",
        help="hold out each gene (default), each disease, or a number of folds of genes",
    )
    add(
        "--seed",
        type=_whole(0),
        default=0,
        metavar="N",
        help="for folds and intervals (default: 0)",
    )
    add("--ranks", metavar="FILE", help="write each held-out pair's rank")
    add("--report", metavar="FILE", help="write an HTML report (needs matplotlib)")
    _ranker(parser, action="append", help=f"{', '.join(METHODS)}; repeat the option to compare")


def _regress(parser: Any) -> None:
    add = parser.add_argument_group("input").add_argument
    parser.add_argument(
        "data",
        nargs="+",
        help="a folder or quoted pattern with a file per subject (several are modalities, which "
        "NAME=PATH names), or one .npz file with X and the subjects' variables",
    )
    add("--participants", metavar="FILE", help="a row per subject, joined by identifier")
    add("--target", metavar="COLUMN", help="the outcome (default for .npz: y)")
    several = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add("--covariates", **several, help="fitted without a penalty; text is categorical")
    add("--factors", **several, help="covariates that are categorical although they are numbers")
    add("--groups", metavar="COLUMN", help="sites or families, kept whole in every fold")
    add(
        "--id-column",
        metavar="COLUMN",
        help="the identifiers (default: a usual name, or the first)",
    )
    add("--regions", metavar="FILE", help="the regions' names, in the matrices' order")
    add("--variable", metavar="NAME", help="the array to take from .mat or .npz files")
    add("--drop-missing", action="store_true", help="leave out subjects with missing values")

    add = parser.add_argument_group("model").add_argument
    add("--classify", action="store_true", help="the target is a class, as text always is")
    add("--transform", choices=TRANSFORMS, nargs="+", default=[], help="applied to X, in order")
    add("--background", choices=["ridge"], help="add a dense part, for diffuse signals")
    add("--max-rank", type=_whole(1), metavar="N", help="the most components")
    add("--single", action="store_true", help="one model with few pathways, not a mean of folds")
    add("--cv", type=_whole(2), default=5, metavar="N", help="outer folds (default: 5)")
    add(
        "--baselines",
        choices=BASELINES,
        type=str.lower,
        nargs="+",
        metavar="NAME",
        help=f"of {', '.join(BASELINES)} (default: all)",
    )
    add("--permutations", type=_whole(0), default=0, metavar="N", help="add a permutation test")
    add("--resamples", type=_whole(2), metavar="N", help="add selection frequencies to the tables")
    add(
        "--seed", type=_whole(0), default=0, metavar="N", help="for all that is random (default: 0)"
    )

    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="FILE", help="write the table of scores there")
    add("--predictions", metavar="FILE", help="write the out-of-fold predictions")
    for table in ("edge", "region", "pathway"):
        add(f"--{table}-table", metavar="FILE", help=f"write the model's {table}s")
    add("--unmatched", metavar="FILE", help="write the subjects and files that were left out")
    add("--report", metavar="FILE", help="write an HTML report (needs matplotlib)")
