"""A plane through a field, as a picture."""

import numbers

import matplotlib as mpl
import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, TwoSlopeNorm
from matplotlib.ticker import MaxNLocator

from sdfkit.errors import FieldError
from sdfkit.field.field import Field

_AXES = ("x", "y", "z")
_MOST_SAMPLES = 2048  # along a side of the picture
_PALEST = 0.13  # of the colour map, left out on each side of its white middle, so that no sign is ever in doubt
_ROUND = (1, 2, 5, 10)  # the spacings of ticks

Floats = npt.NDArray[np.float64]


def _position(field: Field, normal: int, at: float | None) -> float:
    low, high = field.bounds[:, normal]
    if at is None:
        return float(low + high) / 2
    slack = field.voxel_size / 2  # enough for a bound that was copied from a rounded print
    if not isinstance(at, numbers.Real) or not low - slack <= at <= high + slack:
        raise FieldError(f"at={at!r} is not within the field, whose {_AXES[normal]} runs from {low:.6g} to {high:.6g}")
    return float(at)


def _read_plane(field: Field, normal: int, at: float) -> tuple[Floats, Floats, npt.NDArray[np.float32]]:
    """The coordinates across and up the picture, and the distances, indexed [up, across]."""
    sides = [axis for axis in range(3) if axis != normal]
    low, high = field.bounds
    across, up = (np.linspace(low[axis], high[axis], min(field.shape[axis], _MOST_SAMPLES)) for axis in sides)
    points = np.full((len(up), len(across), 3), at)
    points[..., sides[0]], points[..., sides[1]] = across, up[:, None]
    return across, up, field.distance(points.reshape(-1, 3)).reshape(len(up), len(across))


def _colour_map() -> ListedColormap:
    """Blue inside and red outside."""
    shares = np.concatenate([np.linspace(0.04, 0.5 - _PALEST, 128), np.linspace(0.5 + _PALEST / 2, 0.92, 128)])
    return ListedColormap(mpl.colormaps["RdBu_r"](shares))


def _ticks(low: float, high: float) -> list[float]:
    halves = [MaxNLocator(6, steps=_ROUND).tick_values(*ends) for ends in ((low, 0), (0, high))]
    return [float(tick) for tick in np.unique(np.concatenate(halves)) if low <= tick <= high]


def plot_slice(field: Field, axis: str = "z", at: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw the plane where coordinate `axis` equals `at`, in the field's units; by default, the middle of the grid.

    The inside is blue, the outside red, and the surface a black line. Returns `ax`, or the axes of a new figure.
    """
    if not isinstance(field, Field):
        raise FieldError(f"plot_slice takes a Field, not a {type(field).__name__}; get one from bake or load")
    if axis not in _AXES:
        raise FieldError(f"axis must be 'x', 'y' or 'z', not {axis!r}")
    normal = _AXES.index(axis)
    at = _position(field, normal, at)
    across, up, values = _read_plane(field, normal, at)
    if ax is None:
        import matplotlib.pyplot as plt  # it chooses a window system, which a caller with axes may not want

        _, ax = plt.subplots(layout="constrained")

    # Each sign has a scale of its own, or the inside of a thin part would be all but white.
    low, high = min(float(values.min()), -field.voxel_size), max(float(values.max()), field.voxel_size)
    half = (across[1] - across[0]) / 2, (up[1] - up[0]) / 2  # a sample is the centre of its pixel
    extent = across[0] - half[0], across[-1] + half[0], up[0] - half[1], up[-1] + half[1]
    image = ax.imshow(
        values,
        cmap=_colour_map(),
        norm=TwoSlopeNorm(0.0, low, high),
        origin="lower",
        extent=extent,
        interpolation="bilinear",
        interpolation_stage="data",
    )
    ticks = _ticks(low, high)
    if levels := [tick for tick in ticks if tick != 0 and values.min() < tick < values.max()]:
        ax.contour(across, up, values, levels, colors="black", alpha=0.2, linewidths=0.5, linestyles="solid")
    if values.min() <= 0 < values.max():
        ax.contour(across, up, values, [0.0], colors="black", linewidths=1.0)

    horizontal, vertical = (name for name in _AXES if name != axis)
    shown = round(at / field.voxel_size, 6) * field.voxel_size + 0.0  # not 1e-17, nor -0
    ax.set(xlabel=horizontal, ylabel=vertical, title=f"{axis} = {shown:.6g}")
    lengths = np.ptp(across), np.ptp(up)
    for ruler, length in zip((ax.xaxis, ax.yaxis), lengths, strict=True):  # a short side has room for few labels
        bins = max(round(7 * length / max(lengths)), 1)
        ruler.set_major_locator(MaxNLocator(bins, steps=_ROUND, min_n_ticks=min(bins, 2)))
    ax.figure.colorbar(image, ax=ax, ticks=ticks, format="%g", label="signed distance (negative inside)")
    return ax
