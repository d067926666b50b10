"""Dirty meshes through the whole bake, against the solids that they mean."""

import warnings

import igl
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import sdfkit
from support import SHARED, needs_shared

CHANGED_SIGNS = 1e-4  # of the samples more than a voxel from the surface


def box(lower, upper):
    """Like every shape here: triangles (n, 3, 3)."""
    bounds = np.array([np.broadcast_to(each, 3) for each in (lower, upper)], float)
    return np.array(trimesh.creation.box(bounds=bounds).triangles)


def arrays(*shapes):
    vertices = np.concatenate(shapes).reshape(-1, 3)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def samples(field):
    return field.origin + field.voxel_size * np.indices(field.shape).reshape(3, -1).T


def box_distance(points, lower, upper):
    beyond = np.maximum(np.subtract(lower, points), np.subtract(points, upper))
    return np.linalg.norm(np.maximum(beyond, 0), axis=1) + np.minimum(beyond.max(axis=1), 0)


def error(field, truth):
    """The largest, in voxels."""
    return np.abs(field.to_dense().reshape(-1) - truth).max() / field.voxel_size


def largest_step(field):
    values = field.to_dense()
    return max(np.abs(np.diff(values, axis=axis)).max() for axis in range(3)) / field.voxel_size


@pytest.fixture(scope="module")
def bake(device):
    return lambda *shapes, resolution=48, **options: sdfkit.bake(
        arrays(*shapes), device=device, **({} if "voxel_size" in options else {"resolution": resolution}), **options
    )


@pytest.fixture(scope="module")
def bake_quietly(device):
    def run(mesh, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sdfkit.SdfkitWarning)
            return sdfkit.bake(mesh, device=device, **options)

    return run


CUBE = box(0, 1)


@pytest.mark.parametrize("shapes", [[CUBE], [box(0, (0.5, 1, 1)), box((0.5, 0, 0), 1)]], ids=["whole", "in halves"])
def test_a_cube_on_the_lines_of_the_grid(bake, shapes):
    field = bake(*shapes, voxel_size=1 / 16)
    points = samples(field)
    assert np.abs(points).min(axis=0) == pytest.approx(0, abs=1e-9)
    truth = box_distance(points, 0, 1)
    off = np.abs(truth) > 1e-6
    assert np.array_equal(np.sign(field.to_dense().reshape(-1)[off]), np.sign(truth[off]))
    assert error(field, truth) < 0.5


def test_a_tetrahedron_has_nothing_negative_outside(bake_quietly):
    corners = np.concatenate([np.zeros((1, 3)), np.eye(3)])
    field = bake_quietly((corners, [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]), voxel_size=1 / 32)
    points = samples(field)
    beyond = np.maximum(-points.min(axis=1), points.sum(axis=1) - 1)
    values = field.to_dense().reshape(-1)
    assert (values[beyond > 1e-6] > 0).all()
    assert (values[beyond < -1e-6] < 0).all()


def test_a_sphere_with_reversed_faces_and_a_hole_is_a_ball(bake):
    sphere = np.array(trimesh.creation.icosphere(4).triangles)
    sphere = sphere[sphere[:, :, 2].mean(axis=1) < 0.975]
    field = bake(sphere[::3, ::-1], sphere[1::3], sphere[2::3])
    assert error(field, np.linalg.norm(samples(field), axis=1) - 1) < 1


def test_a_reversed_cube_inside_a_cube_is_a_cavity(bake):
    field = bake(CUBE, box(0.3, 0.7)[:, ::-1])
    points = samples(field)
    assert error(field, np.maximum(box_distance(points, 0, 1), -box_distance(points, 0.3, 0.7))) < 1
    assert field.volume == pytest.approx(1 - 0.4**3, rel=1e-3)


def test_a_cube_without_its_lid(bake):
    with pytest.warns(sdfkit.SdfkitWarning, match="closed by guess"):
        field = bake(CUBE[CUBE[:, :, 2].min(axis=1) < 1], resolution=49)
    assert field.distance([(0.5, 0.5, 0.5)])[0] == pytest.approx(-0.5, abs=0.01)
    assert error(field, box_distance(samples(field), 0, 1)) < 0.5


def test_a_cube_with_every_face_doubled_and_reversed(bake):
    field = bake(CUBE, CUBE[:, ::-1])
    assert error(field, box_distance(samples(field), 0, 1)) < 0.5
    assert field.surface.areas.sum() == pytest.approx(6, rel=1e-3)


def test_two_overlapping_cubes_are_their_union(bake):
    field = bake(CUBE, box((0.2, 0, 0), (1.2, 1, 1)), voxel_size=0.025)
    assert field.distance([(0.5, 0.5, 0.5)])[0] == pytest.approx(-0.5, abs=0.01)
    assert error(field, box_distance(samples(field), 0, (1.2, 1, 1))) < 0.5
    assert field.volume == pytest.approx(1.2, rel=1e-3)
    assert field.surface.areas.sum() == pytest.approx(6.8, rel=1e-3)
    assert np.abs(box_distance(field.surface.points, 0, (1.2, 1, 1))).max() < 1e-3


def test_a_large_box_and_a_small_one_are_both_kept(bake):
    field = bake(CUBE, box(1.2, 1.3))
    points = samples(field)
    assert error(field, np.minimum(box_distance(points, 0, 1), box_distance(points, 1.2, 1.3))) < 0.5
    assert field.distance([(1.25, 1.25, 1.25)])[0] < 0


def test_an_off_centre_box_keeps_its_frame(bake):
    lower = np.array([100.0, -40.0, 7.0])
    field = bake(box(lower, lower + 10))
    assert error(field, box_distance(samples(field), lower, lower + 10)) < 0.5
    assert np.abs(box_distance(field.surface.points, lower, lower + 10)).max() < 1e-3
    assert field.center_of_mass == pytest.approx(lower + 5, abs=1e-3)


def test_one_quad_is_a_thin_shell(bake):
    with pytest.warns(sdfkit.SdfkitWarning, match="shell"):
        field = bake(CUBE[CUBE[:, :, 2].max(axis=1) == 0])
    inside = samples(field)[field.to_dense().reshape(-1) < 0]
    assert len(inside) > 0
    assert box_distance(inside, 0, (1, 1, 0)).max() < 2 * field.voxel_size


def test_a_gap_five_voxels_wide(bake):
    field = bake(CUBE, box((1.125, 0, 0), (2, 1, 1)), voxel_size=0.025)
    points = samples(field)
    assert error(field, np.minimum(box_distance(points, 0, 1), box_distance(points, (1.125, 0, 0), (2, 1, 1)))) < 1


def posed(triangles, rng):
    rotation = trimesh.transformations.random_rotation_matrix(rng.random(3))[:3, :3]
    return (triangles @ rotation.T + rng.uniform(-10, 10, 3)) * 10 ** rng.uniform(-3, 3)


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32))
def test_touching_parts_leave_no_trace_of_their_walls(bake, seed):
    parts = [box(0, (0.4, 1, 1)), box((0.4, 0, 0), (1, 0.3, 1)), box((0.4, 0.3, 0), 1), box(0, 0.6)]
    whole, field = (bake(posed(np.concatenate(each), np.random.default_rng(seed))) for each in ([CUBE], parts))
    assert error(field, whole.to_dense().reshape(-1)) < 0.5
    assert field.volume == pytest.approx(whole.volume, rel=1e-3)


SHAPES = {
    "box": trimesh.creation.box((1, 0.7, 0.5)),
    "ball": trimesh.creation.icosphere(2),
    "fine ball": trimesh.creation.icosphere(4),
    "torus": trimesh.creation.torus(1, 0.35),
    "cylinder": trimesh.creation.cylinder(0.5, 1.5),
    "ring": trimesh.creation.annulus(0.6, 1, 0.5),
}
DEFECTS = {
    "deleted": lambda triangles, rng: rng.permutation(triangles)[round(0.05 * len(triangles)) :],
    "reversed": lambda triangles, rng: np.where(
        rng.random((len(triangles), 1, 1)) < 0.3, triangles[:, ::-1], triangles
    ),
    "inside out": lambda triangles, rng: triangles[:, ::-1],
    "doubled": lambda triangles, rng: np.concatenate([triangles, triangles]),
    "double-sided": lambda triangles, rng: np.concatenate([triangles, triangles[:, ::-1]]),
}


def check_signs(bake_quietly, shape, defects, jitter, seed):
    """`jitter` is the most that a coordinate moves, in voxels."""
    rng = np.random.default_rng(seed)
    dirty = clean = posed(np.array(SHAPES[shape].triangles), rng)
    voxel = np.ptp(clean, axis=(0, 1)).max() / 40
    for name in defects:
        dirty = DEFECTS[name](dirty, rng)
    field = bake_quietly(arrays(dirty + rng.uniform(-1, 1, dirty.shape) * jitter * voxel), voxel_size=voxel)

    points, (vertices, faces) = (samples(field) - field.origin) / voxel, arrays((clean - field.origin) / voxel)
    wrong = (igl.fast_winding_number(vertices, faces, points) > 0.5) != (field.to_dense().reshape(-1) < 0)
    far = igl.point_mesh_squared_distance(points[wrong], vertices, faces)[0] > 1 if wrong.any() else wrong
    assert far.sum() <= CHANGED_SIGNS * len(points) / 2  # more than half of the samples are far
    assert largest_step(field) <= 1.5


shapes, seeds = st.sampled_from(sorted(SHAPES)), st.integers(0, 2**32)


@pytest.mark.parametrize("defect", DEFECTS)
@settings(max_examples=8)
@given(shape=shapes, seed=seeds)
def test_one_defect_changes_no_sign(bake_quietly, defect, shape, seed):
    check_signs(bake_quietly, shape, [defect], 0.0, seed)


@pytest.mark.parametrize("jitter", [4e-5, 1e-2, 0.1, 0.4])
@settings(max_examples=8)
@given(shape=shapes, seed=seeds)
def test_jitter_changes_no_sign(bake_quietly, jitter, shape, seed):
    check_signs(bake_quietly, shape, [], jitter, seed)


@settings(max_examples=40)
@given(
    shape=shapes,
    defects=st.lists(st.sampled_from(sorted(DEFECTS)), min_size=2, max_size=4, unique=True),
    jitter=st.sampled_from([0.0, 4e-5, 1e-2, 0.1, 0.3]),
    seed=seeds,
)
def test_defects_together_change_no_sign(bake_quietly, shape, defects, jitter, seed):
    check_signs(bake_quietly, shape, defects, jitter, seed)


@needs_shared
@pytest.mark.parametrize("name", sorted(path.name for path in SHARED.glob("meshes/*") if path.suffix != ".md"))
def test_real_meshes(bake_quietly, name):
    mesh = sdfkit.read_mesh(SHARED / "meshes" / name)
    field = bake_quietly(mesh, resolution=96)
    assert largest_step(field) <= 1.5
    assert (field.report.interior == "shell") == (name == "terrain.obj")
    assert field.distance(mesh.triangles_center).max() < field.voxel_size  # no part has vanished


@needs_shared
@pytest.mark.parametrize(
    ("name", "inside"),
    [("teapot.obj", True), ("camel-head.off", True), ("wuson-inverted.off", True), ("ycb-mug.obj", False)],
)
def test_the_middle_of_an_open_mesh(bake_quietly, name, inside):
    field = bake_quietly(SHARED / "meshes" / name, resolution=96)
    depth = -field.distance([np.mean(field.bounds, axis=0)])[0] / field.voxel_size
    assert depth > 4 if inside else depth < -4
