"""The look of the figures that MLflow's runs keep, and how they become images. Pages use `charts`."""

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure

INK, MUTED, GRID = "#1c2430", "#7b8694", "#e4e8ed"
BLUE, RED = "#2563c9", "#cf3f4b"

matplotlib.rcParams.update(
    {
        "axes.axisbelow": True,
        "axes.edgecolor": MUTED,
        "axes.grid": True,
        "axes.labelcolor": INK,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10.5,
        "font.size": 9.5,
        "grid.color": GRID,
        "legend.frameon": False,
        "text.color": INK,
        # A dollar sign in a user's text must not start a formula.
        "text.parse_math": False,
    }
)


def new_figure(columns: int = 1, rows: int = 1, width: float = 10, height: float = 3.4) -> tuple[Figure, Any]:
    """A figure and a flat array of its axes. pyplot is not used, so this is safe in a thread."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def png(figure: Figure, dpi: int = 150) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=dpi, metadata={"Software": None})
    return image.getvalue()
