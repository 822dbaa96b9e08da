"""The ``skcr`` command. Nothing heavy is imported until its arguments have been accepted."""

import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from skcr.cli._parser import make_parser

__all__ = ["main"]

# The library's remedies name its parameters. These are the ones that have an option.
_OPTIONS = {
    "id_column=": "--id-column",
    "variable=": "--variable",
    "Lower cv": "Lower --cv",
    "Lower n_splits": "Lower --cv",
    "astype('category')": "--factors (--classify for the target)",
    "use FisherZ": "use --transform fisher-z",
    "baselines=()": "--baselines none",
    "A fitted ranker lists them all in unmatched_pairs_": "`skcr check --unmatched FILE` lists all",
    "listed in `unmatched`": "listed by --unmatched FILE",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Examples
    --------
    >>> main(["check", "no-such-folder"])
    1
    """
    argv = list(sys.argv[1:] if argv is None else argv)
    args = make_parser().parse_args(argv)
    args.command_line = shlex.join(["skcr", *argv])
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")  # as in files, whatever the locale
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            getattr(import_module(f"skcr.cli.{args.module}"), args.command)(args)
            sys.stdout.flush()
    except BrokenPipeError:  # as in `skcr rank ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError, ImportError) as error:
        _say("error", str(error) or type(error).__name__)
        return 1
    except KeyboardInterrupt:
        print("skcr: interrupted", file=sys.stderr)
        return 130
    return 0


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    for parameter, option in _OPTIONS.items():
        message = message.replace(parameter, option)
    # Messages quote users' files, whose line breaks and control characters must not act.
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", message).strip()
    print(f"skcr: {kind}: {line}", file=sys.stderr)
