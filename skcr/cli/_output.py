"""Where a command's results and progress go."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from skcr._files import check_destination, check_table_destination, write_table


def check_outputs(args: Namespace, tables: Sequence[str], inputs: Iterable[Any]) -> None:
    """Refuse, before any long work, files that cannot be written or that would replace others."""
    paths = [
        check_table_destination(p) for name in tables if (p := getattr(args, name)) is not None
    ]
    if getattr(args, "report", None) is not None:
        from skcr.plotting import require_matplotlib

        paths.append(check_destination(args.report))
        if paths[-1].suffix.lower() not in (".html", ".htm", ""):
            raise ValueError(f"The report is a web page, so {args.report} must end in .html.")
        require_matplotlib()
    if getattr(args, "cytoscape", None) is not None:
        from skcr.io._cytoscape import check_cytoscape_destination

        paths.append(check_cytoscape_destination(args.cytoscape))
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    for path in paths:
        if path.resolve() in taken:
            raise ValueError(f"{path} is an input, or another output. Choose another name.")
        taken.add(path.resolve())


def note(args: Namespace, text: str) -> None:
    """Report progress."""
    if not args.quiet:
        print(text, file=sys.stderr, flush=True)


def emit(table: pd.DataFrame, path: str | None, brief: pd.DataFrame | None = None) -> None:
    """Write the main table: for the eye on a terminal, and with all its digits anywhere else."""
    if path is None and sys.stdout.isatty():
        print(aligned(table if brief is None else brief))
    else:
        write_table(table, sys.stdout if path is None else path)


def aligned(table: pd.DataFrame) -> str:
    """Lay a table out in columns, with text to the left and numbers to the right."""
    columns = []
    for name, column in table.items():
        cells = [_cell(value) for value in [name, *column.tolist()]]
        pad, width = str.rjust if column.dtype.kind in "iuf" else str.ljust, max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:z.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))
