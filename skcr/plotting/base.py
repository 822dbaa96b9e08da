"""What all figures share: their panels, their colours, and labels that stay plain text."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31"]
BLUE, RED, GREY, PALE = COLORS[0], COLORS[1], "#666666", "#DDDDDD"
_DASHES = ["-", "--", ":", "-."]


def require_matplotlib() -> None:
    """Raise an ImportError that says what to install, unless matplotlib is there.

    Examples
    --------
    >>> require_matplotlib()
    """
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "Figures and reports need matplotlib. Install it with: pip install matplotlib"
        ) from error


class Display:
    """A figure's data. ``plot`` draws it and sets ``figure_`` and ``ax_``."""

    def plot(self, ax: Any = None) -> Self:
        """Draw on a new figure, or on ``ax``: an Axes for each panel, or an empty Figure."""
        require_matplotlib()
        from matplotlib.figure import Figure, FigureBase

        rows, columns, size = self._layout()
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure()
        if isinstance(ax, Figure):
            ax.set_size_inches(size)
            ax.set_layout_engine("constrained", w_pad=0.08, h_pad=0.08)
        if isinstance(ax, FigureBase):
            ax = ax.subplots(rows, columns, height_ratios=self._row_heights())
        axes = np.ravel(ax)
        if len(axes) != rows * columns:
            raise ValueError(f"This figure has {rows * columns} panels, but ax has {len(axes)}.")
        for each in axes:
            each.spines[["top", "right"]].set_visible(False)
            each.tick_params(labelsize="small")
        self.figure_ = axes[0].figure
        self.ax_ = axes[0] if len(axes) == 1 else axes.reshape(rows, columns).squeeze()
        self._draw(*axes)
        return self

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        """Return the panels' rows and columns, and the figure's size in inches."""
        return 1, 1, (5.0, 3.6)

    def _row_heights(self) -> list[int] | None:
        return None

    def _draw(self, *axes: Any) -> None:
        raise NotImplementedError


def plain(label: Any, width: int = 36) -> str:
    """Shorten a user's label, and keep matplotlib from reading it as a formula."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    if len(text) > width:  # names often differ only at their end, as in _L and _R
        text = text[: width - 11] + "…" + text[-10:]
    return text.replace("$", r"\$")


def line_style(number: int) -> dict[str, str]:
    """A colour, and dashes once the colours have run out."""
    cycle, color = divmod(number, len(COLORS))
    return {"color": COLORS[color], "linestyle": _DASHES[cycle % len(_DASHES)]}


def legend(ax: Any, handles: Sequence[Any], labels: Iterable[Any], **options: Any) -> None:
    """Add a legend of users' labels, by default beside the panel, where it hides nothing."""
    if "loc" not in options:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    style = {"frameon": False, "fontsize": "small", "title_fontsize": "small", "alignment": "left"}
    # matplotlib drops a label that starts with an underscore, so set the texts afterwards.
    box = ax.legend(handles, ["x"] * len(handles), **style | options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label, 48))


def name_rows(ax: Any, labels: Sequence[Any], n_rows: int = 0) -> None:
    """Label the rows 0, 1, ... of a panel, from the top down."""
    ax.set_yticks(range(len(labels)), [plain(label) for label in labels])
    ax.set_ylim(max(n_rows, len(labels), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def say(ax: Any, message: str) -> None:
    """Show why a panel is empty."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, ha="center", va="center", color=GREY, transform=ax.transAxes)


def falling_log_axis(ax: Any) -> None:
    """Lay out penalties from large to small, with plain numbers at 1, 2 and 5."""
    from matplotlib import ticker

    ax.set_xscale("log")
    low, high = sorted(ax.get_xlim())
    ax.set_xlim(high, low)
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=[1, 2, 5] if high < 300 * low else [1]))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
