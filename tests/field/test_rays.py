import numpy as np
import pytest
import warp as wp
from hypothesis import given, settings
from hypothesis import strategies as st

from field.analytic import LAYOUTS, box, directions, make_ball, make_field
from sdfkit import FieldError

pytestmark = pytest.mark.parametrize("layout", LAYOUTS)


@pytest.mark.parametrize(("radius", "center"), [(1, 0), (0.003, 1000), (1e-20, 0)])
@pytest.mark.parametrize("away", [0, 0.7, 1.1, 3, 1000])
def test_rays_at_a_sphere(layout, radius, center, away):
    field = make_ball(layout, radius, np.full(3, center))
    origins = directions(2000, 1) * away
    headings = directions(2000, 2) * 1.5 - origins
    units = headings / np.linalg.norm(headings, axis=1, keepdims=True)
    along = -(origins * units).sum(axis=1)
    passing = np.linalg.norm(origins + units * along[:, None], axis=1)
    chord = np.sqrt(np.maximum(1 - passing**2, 0))
    truth = along + chord if away < 1 else np.where((passing < 1) & (along > 0), along - chord, np.inf)
    clear = np.abs(passing - 1) > 0.02
    lengths = field.raycast(center + origins * radius, headings * 1e-200) / radius
    np.testing.assert_allclose(lengths[clear], truth[clear], atol=0.004)


def test_a_wall_much_thinner_than_a_voxel_is_hit(layout):
    field = make_field(box(np.array([25, 25, 0.02])), (61, 61, 41), (-30, -30, -20), layout=layout)
    targets = np.random.default_rng(0).uniform(-20, 20, (500, 3)) * (1, 1, 0) + (0, 0, 0.02)
    origins = directions(500) * 70
    origins[:, 2] = np.abs(origins[:, 2]) + 5
    np.testing.assert_allclose(
        field.raycast(origins, targets - origins), np.linalg.norm(targets - origins, axis=1), atol=0.02
    )


@pytest.mark.parametrize("slope", [1e-2, 1e-4, 1e-5])
def test_a_grazing_ray_arrives(layout, slope):
    field = make_field(lambda p: p[..., 2] - 2, (2001, 4, 5), layout=layout)
    run = min(1900, 1 / slope)
    assert field.raycast([0, 1, 2 + run * slope], [1, -1e-12, -slope]) == pytest.approx(run, rel=1e-3)
    assert field.raycast([0, 1, 2 + slope], [1, 0, 0]) == np.inf


def test_the_edge_of_the_grid_closes_a_solid(layout):
    field = make_field(lambda p: p[..., 2] - 4.5, (10, 10, 10), layout=layout)
    np.testing.assert_allclose(
        field.raycast([(-3, 5, 1), (5, 5, 1), (5, 5, 4.5), (-3, 5, 8)], (1, 0, 0)), [3, 4, 0, np.inf]
    )


def test_forms_of_input(layout, device):
    field = make_ball(layout)
    assert field.raycast((3, 0, 0), (-2, 0, 0)).shape == ()
    np.testing.assert_allclose(field.raycast((0, 0, 0), directions(5)), np.ones(5), atol=0.002, rtol=0)
    assert field.raycast([], []).shape == field.raycast((0, 0, 0), []).shape == (0,)
    headings = wp.array([(-1, 0, 0), (1, 0, 0), (0, 0, 0), (np.nan, 1, 0)], dtype=wp.vec3, device=device)
    np.testing.assert_allclose(field.raycast((3, 0, 0), headings).numpy(), [2, np.inf, np.nan, np.nan], atol=0.002)
    with pytest.raises(FieldError, match="not be zero, but row 1"):
        field.raycast((0, 0, 0), [(1, 0, 0), (0, 0, 0)])
    with pytest.raises(FieldError, match="2 origins and 3 directions"):
        field.raycast(directions(2), directions(3))
    with pytest.raises(FieldError, match="directions must be finite"):
        field.raycast((0, 0, 0), (np.nan, 0, 0))


@settings(max_examples=15)
@given(seed=st.integers(0, 2**31))
def test_no_crossing_is_skipped_in_noise_that_is_no_distance(layout, seed):
    random = np.random.default_rng(seed)
    field = make_field(lambda p: random.normal(6, 4, p.shape[:-1]), (9, 9, 9), layout=layout)
    origins, headings = random.uniform(3, 5, (50, 3)), directions(50, seed)
    lengths = field.raycast(origins, headings)
    steps = np.linspace(0, 3, 600)
    values = field.distance((origins[:, None] + headings[:, None] * steps[:, None]).reshape(-1, 3)).reshape(50, -1)
    assert (values * values[:, :1] > 0)[steps < lengths[:, None] - 1e-3].all()
    hit = lengths < 3
    assert np.abs(field.distance(origins[hit] + headings[hit] * lengths[hit, None])).max(initial=0) < 2e-3
