import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from field.analytic import LAYOUTS, grid_points, make_ball, make_field, sphere
from sdfkit import Field, FieldError
from sdfkit.field.layouts import Sparse
from sdfkit.field.report import Report
from support import ROOT


def test_from_array_keeps_a_copy_and_its_frame():
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5
    field = Field.from_array(values, (1, 2, 3), 0.5)
    values[0, 0, 0] = field.to_dense()[0, 0, 1] = 99
    np.testing.assert_array_equal(field.to_dense().ravel(), np.arange(24) - 5)
    np.testing.assert_array_equal(field.bounds, [(1, 2, 3), (1.5, 3, 4.5)])
    assert (field.shape, field.voxel_size, field.layout, field.nbytes) == ((2, 3, 4), 0.5, "dense", 96)
    assert field.distance([1.5, 2.5, 4]) == 13
    assert field.report == Report()
    assert "2 x 3 x 4" in repr(field)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.ones((4, 4))}, "shape"),
        ({"values": np.ones((4, 1, 4))}, "at least 2"),
        ({"values": np.ones((2, 2, 2), complex)}, "real numbers"),
        ({"values": np.ones((2, 2, 2), bool)}, "real numbers"),
        ({"values": np.where(np.arange(8).reshape(2, 2, 2) == 5, np.nan, 1)}, r"\(1, 0, 1\) is nan"),
        ({"values": np.full((2, 2, 2), 1e300)}, "finite in float32"),
        ({"values": np.broadcast_to(1.0, (10**5,) * 3)}, "memory"),
        ({"origin": (0, 0)}, "three numbers"),
        ({"origin": (0, np.nan, 0)}, "origin must be finite"),
        ({"voxel_size": 0}, "voxel_size"),
        ({"voxel_size": np.nan}, "voxel_size"),
        ({"voxel_size": (1, 1, 2)}, "cubes"),
    ],
)
def test_from_array_refuses(change, message):
    with pytest.raises(FieldError, match=message):
        Field.from_array(**{"values": np.ones((2, 2, 2)), "origin": (0, 0, 0), "voxel_size": 1} | change)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_solid_is_measured_from_the_zero_surface(layout):
    center = np.array([1000.0, -2.0, 3.0])
    field = make_ball(layout, 2.0, center)
    volume = 4 / 3 * np.pi * 8
    assert field.volume == pytest.approx(volume, rel=0.005)
    np.testing.assert_allclose(field.center_of_mass, center, atol=1e-3, rtol=0)
    np.testing.assert_allclose(field.inertia, 0.4 * volume * 4 * np.eye(3), atol=0.2)
    assert field.surface.areas.sum() == pytest.approx(16 * np.pi, rel=0.005)
    np.testing.assert_allclose(field.surface.points, center + 2 * field.surface.normals, atol=0.15, rtol=0)
    mesh = field.to_mesh()
    assert mesh.is_watertight
    np.testing.assert_allclose(np.linalg.norm(mesh.vertices - center, axis=1), 2, atol=1e-3)


def test_a_field_without_a_surface():
    field = Field.from_array(np.ones((3, 3, 3)), (0, 0, 0), 1)
    assert field.volume == len(field.surface.points) == len(field.to_mesh().faces) == 0
    assert field.raycast((1, 1, 1), (1, 0, 0)) == np.inf
    with pytest.raises(FieldError, match="no surface"):
        field.redistance()


def test_arrays_cannot_be_changed():
    field = make_ball()
    for array in (field.origin, field.bounds, field.center_of_mass, field.inertia, *vars(field.surface).values()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda field: pickle.loads(pickle.dumps(field))])
def test_a_field_in_use_can_be_copied(layout, clone):
    field = make_ball(layout)
    expected = field.distance([(1, 0, 0), (5, 5, 5)])
    np.testing.assert_array_equal(clone(field).distance([(1, 0, 0), (5, 5, 5)]), expected)


def test_a_huge_sparse_field_answers_but_is_not_made_dense():
    shape, blocks = (2**23 + 1, 9, 9), (2**20, 1, 1)
    coarse = np.ones(np.add(blocks, 1), np.float32)
    samples = Sparse(shape, coarse, np.full(blocks, -1, np.int32), np.empty((0, 9, 9, 9), np.int16), 1.0)
    field = Field(samples, (0, 0, 0), 1, surface=None, mass=None, report=Report(), reach=1)
    assert field.distance([2**23, 8, 8]) == 1
    vast = Sparse((10**5,) * 3, coarse, samples.slots, samples.bricks, 1.0)
    with pytest.raises(FieldError, match=r"dense copy of this 100000 x .* GB"):
        Field(vast, (0, 0, 0), 1, surface=None, mass=None, report=Report(), reach=1).to_dense()


def test_redistance_turns_a_level_set_into_distances():
    shape, origin = (40, 44, 37), (-2, -2.1, -1.8)
    points = grid_points(shape, origin, 0.1)
    level_set = Field.from_array(7 * ((points**2).sum(axis=-1) - 1.5**2), origin, 0.1)
    before = level_set.to_dense()
    field = level_set.redistance()
    np.testing.assert_array_equal(level_set.to_dense(), before)
    np.testing.assert_array_equal(np.sign(field.to_dense()), np.sign(before))
    np.testing.assert_array_equal(field.bounds, level_set.bounds)
    error = np.abs(field.to_dense() - sphere(1.5)(points)) / field.voxel_size
    assert error.mean() < 0.05
    assert error.max() < 0.5


@pytest.mark.parametrize("layout", LAYOUTS)
def test_redistance_does_not_take_the_edge_of_the_grid_for_surface(layout):
    field = make_field(lambda p: 2 * (p[..., 2] - 12.5), (9, 12, 20), layout=layout).redistance()
    np.testing.assert_allclose(field.to_dense(), grid_points((9, 12, 20))[..., 2] - 12.5, atol=0.2)


def test_using_a_field_is_silent_and_does_not_import_trimesh(tmp_path):
    script = """
import sys, numpy, sdfkit
sdfkit.Field.from_array(numpy.indices((4, 4, 4))[2] - 1.5, (0, 0, 0), 1).save(sys.argv[1])
sdfkit.load(sys.argv[1]).distance([1, 1, 1])
assert not {"trimesh", "matplotlib"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "f"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_examples_in_the_manual_run(tmp_path):
    blocks = (ROOT / "docs/fields.md").read_text("utf-8").split("```python\n")[1:]
    check = "assert abs(positions.numpy()[0, 2] - 1) < 0.01"
    (tmp_path / "examples.py").write_text("\n".join([*(block.split("```")[0] for block in blocks), check]))
    subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, env=os.environ | {"MPLBACKEND": "agg"}, check=True)
