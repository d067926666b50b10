import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from field.analytic import LAYOUTS, box, make_field, sample, sphere, torus
from sdfkit.compute.workers import Workers
from sdfkit.field.contour import zero_surface
from sdfkit.field.densify import densify
from sdfkit.field.layouts import Dense, Sparse, block_counts

shapes = st.tuples(*[st.sampled_from([2, 3, 8, 9, 10, 17, 20])] * 3)


def arrays_of(workers, samples):
    mesh = zero_surface(workers, samples)
    return workers.fetch(mesh.vertices, mesh.faces)


def contour(workers, samples):
    mesh = trimesh.Trimesh(*arrays_of(workers, samples), process=False)
    if len(mesh.faces):
        assert mesh.is_watertight
        assert mesh.is_winding_consistent
        assert len(np.unique(mesh.vertices.astype(np.float32), axis=0)) == len(np.unique(mesh.faces))
    return mesh


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_torus(workers, layout):
    origin = np.array([-30.2, -31.4, -11.7])
    mesh = contour(workers, sample(torus(20, 7), (61, 65, 26), origin, layout=layout))
    assert mesh.euler_number == 0
    assert mesh.volume == pytest.approx(2 * np.pi**2 * 20 * 7**2, rel=0.01)
    assert np.abs(torus(20, 7)(mesh.vertices + origin)).max() < 0.03


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cube_whose_faces_lie_on_samples_keeps_its_corners(workers, layout):
    mesh = contour(workers, sample(box(8), (33, 33, 33), (-16, -16, -16), layout=layout))
    assert mesh.volume == pytest.approx(16**3, rel=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_solid_is_closed_at_the_edge_of_the_grid(workers, layout):
    mesh = contour(workers, sample(lambda p: p[..., 2] - 30.5, (41, 36, 50), layout=layout))
    assert mesh.volume == pytest.approx(40 * 35 * 30.5, rel=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_surface(workers, layout):
    vertices, faces = arrays_of(workers, sample(sphere(-10), (12, 12, 12), layout=layout))
    assert vertices.shape == faces.shape == (0, 3)


@settings(max_examples=25)
@given(shape=shapes, seed=st.integers(0, 2**31))
def test_noise_with_zeros_is_watertight(workers, shape, seed):
    values = np.random.default_rng(seed).integers(-1, 3, shape).astype(np.float32)
    mesh = contour(workers, Dense(values))
    inside = np.pad(values <= 0, 1)
    assert len(mesh.vertices) == sum(np.diff(inside, axis=axis).sum() for axis in range(3))
    assert not inside.any() or mesh.volume > 0


@settings(max_examples=25)
@given(shape=shapes, seed=st.integers(0, 2**31))
def test_bricks_that_disagree_still_give_the_surface_of_their_dense_copy(workers, shape, seed):
    random, blocks = np.random.default_rng(seed), block_counts(shape)
    coarse = random.normal(1, 1, np.add(blocks, 1)).astype(np.float32)
    bricks = random.integers(-2, 9, (2, 9, 9, 9)).astype(np.int16)
    samples = Sparse(shape, coarse, random.integers(-4, 2, blocks).clip(-1).astype(np.int32), bricks, 0.5)
    np.testing.assert_array_equal(contour(workers, samples).faces, arrays_of(workers, Dense(densify(samples)))[1])


def test_the_result_does_not_depend_on_the_threads():
    samples = sample(sphere(20), (50, 50, 50), (-25, -25, -25))
    for one, many in zip(*(arrays_of(Workers("cpu", threads), samples) for threads in (1, 3)), strict=True):
        np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 2, 2), (41, 17, 44)])
def test_a_plane_is_read_exactly_up_to_the_last_sample(layout, shape):
    def plane(p):
        return p @ [0.6, 0.0, 0.8] - 1.0

    points = np.vstack([np.random.default_rng(0).random((500, 3)), np.ones(3), np.zeros(3)]) * np.subtract(shape, 1)
    samples = sample(plane, shape, voxel_size=0.5, layout=layout)
    field = make_field(plane, shape, voxel_size=0.5, layout=layout)
    np.testing.assert_allclose(field.distance(0.5 * points), plane(0.5 * points), atol=3e-4)
    np.testing.assert_allclose(densify(samples), sample(plane, shape, voxel_size=0.5).values, atol=3e-4)
