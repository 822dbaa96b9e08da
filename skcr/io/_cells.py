"""What a single cell means: a number, an identifier or nothing."""

import math
import re
from contextlib import suppress

import numpy as np

# How people, R and spreadsheets leave out a number.
NO_NUMBER = {"", "-", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none"}
SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"}

_NUMBER = re.compile(r"[-+\u2212]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, infinite or left out."""
    return is_number(cell) or cell.lower().lstrip("+-") in (*NO_NUMBER, "inf", "infinity")


def decimal_mark(cells: list[str]) -> str:
    """Return a comma if these numbers show that it is their decimal mark, and otherwise a point."""
    numbers = filter(is_number, (x for x in cells if "," in x)) if "," in "".join(cells) else ()
    return "." if all(map(_THOUSANDS.fullmatch, numbers)) else ","


def may_group_thousands(cells: list[str]) -> bool:
    """Tell whether numbers are like 950 and 1.020, which make more sense as 950 and 1020."""
    if not all(_THOUSANDS.fullmatch(cell) for cell in cells if "." in cell):
        return False
    digits = [{len(x.partition(".")[0]) for x in cells if x and ("." in x) == y} for y in (0, 1)]
    return digits[0] == {3} and 0 < max(digits[1], default=0) < 3


def to_number(cell: str, decimal: str) -> float:
    """Convert a cell, to NaN if it is left out. The error's text continues a sentence about it."""
    if cell.lower() in NO_NUMBER:
        return math.nan
    other = "." if decimal == "," else ","
    if other in cell and _THOUSANDS.fullmatch(cell):
        raise ValueError(
            f"is {cell!r}, in which {other!r} could mark decimals or thousands. Save all numbers "
            "with a decimal point and no thousands separator."
        )
    try:
        # Python would read 1_0 as ten.
        return float(cell.replace(",", ".").replace("\u2212", "-").replace("_", "x"))
    except ValueError:
        raise ValueError(
            f"is {cell[:60]!r}, which is not a plain number. Correct it, or choose another column."
        ) from None


def to_numbers(cells: list[str], decimal: str) -> np.ndarray:
    """Convert cells as `to_number` does, without a Python loop if all are plain."""
    if decimal == "." and "_" not in "".join(cells):
        with suppress(ValueError):
            return np.array(cells, dtype=np.float64)
    return np.array([to_number(cell, decimal) for cell in cells])
