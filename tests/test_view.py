import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import sdfkit
from field.analytic import LAYOUTS, make_ball, make_field

CENTER = np.array([10.0, 20.0, 30.0])


def draw(field, **options):
    canvas = FigureCanvasAgg(Figure())
    ax = sdfkit.view.plot_slice(field, ax=canvas.figure.add_subplot(), **options)
    canvas.draw()
    return ax


def colour_at(ax, point):
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    x, y = ax.transData.transform(point).astype(int)
    red, _, blue, _ = pixels[len(pixels) - 1 - y, x].astype(int)
    return "red" if red > blue + 20 else "blue" if blue > red + 20 else "unclear"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("axis", "sides"), [("x", [1, 2]), ("y", [0, 2]), ("z", [0, 1])])
def test_a_slice_of_a_ball_is_a_circle_in_real_units(layout, axis, sides, monkeypatch):
    monkeypatch.delattr(sdfkit.Field, "to_dense")
    ax = draw(make_ball(layout, 1.0, CENTER), axis=axis, at=CENTER["xyz".index(axis)] + 0.6)
    outline = ax.collections[-1].get_paths()[0].vertices
    np.testing.assert_allclose(np.linalg.norm(outline - CENTER[sides], axis=1), 0.8, atol=0.002)
    assert [colour_at(ax, CENTER[sides] + (x, 0.1)) for x in (0, 0.76, 0.83, 1.1)] == ["blue", "blue", "red", "red"]
    assert [ax.get_xlabel(), ax.get_ylabel()] == ["xyz"[side] for side in sides]
    assert "distance" in ax.images[0].colorbar.ax.get_ylabel()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("value", "colour"), [(3.0, "red"), (0.0, "red"), (-3.0, "blue")])
def test_a_slice_of_one_sign(value, colour):
    assert colour_at(draw(make_field(lambda p: np.full(p.shape[:-1], value), (2, 2, 2))), (0.5, 0.5)) == colour


def test_without_axes_a_figure_is_made():
    mpl.use("agg")
    import matplotlib.pyplot as plt

    ax = sdfkit.view.plot_slice(make_field(lambda p: p[..., 0] - 1.5, (4, 4, 5)))
    assert ax.get_title() == "z = 2"
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"axis": "w"}, "axis must be"), ({"at": 9}, "runs from"), ({"at": np.nan}, "nan"), ({"at": "0"}, "not within")],
)
def test_a_senseless_plane_is_refused(options, message):
    with pytest.raises(sdfkit.FieldError, match=message):
        draw(make_ball(), **options)
