"""The sparse layout against libigl."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import sdfkit
from support import ROOT, SHARED, largest_step, needs_shared, posed, sample_points, true_distances

KNOT = ROOT / "meshes" / "torus-knot.obj"
SHAPES = [trimesh.creation.box((1, 2, 3)), trimesh.creation.icosphere(2), trimesh.creation.torus(1.0, 0.2, 24, 8)]


@settings(max_examples=15)
@given(
    shape=st.sampled_from(SHAPES), seed=st.integers(0, 2**32), resolution=st.integers(40, 80), padding=st.integers(0, 6)
)
def test_exact_within_reach_and_useful_beyond(device, shape, seed, resolution, padding):
    mesh = posed(shape, seed)
    field = sdfkit.bake(mesh, resolution=resolution, padding=padding, layout="sparse", device=device)
    truth = true_distances(mesh, sample_points(field)) / field.voxel_size
    values = field.to_dense() / field.voxel_size
    assert field.reach == pytest.approx(max(padding, 3) * field.voxel_size)
    assert np.abs(values - truth)[np.abs(truth) <= max(padding, 3)].max() < 0.002
    assert np.abs(values - truth).max() < 7
    assert (np.sign(values) == np.sign(truth))[np.abs(truth) > 0.002].all()
    assert largest_step(field) <= 1.5


@pytest.mark.parametrize("axis", range(3))
def test_no_seam_between_blocks(device, axis):
    field = sdfkit.bake(KNOT, resolution=129, layout="sparse", device=device)
    voxels = np.random.default_rng(axis).uniform(0, np.subtract(field.shape, 1), (200_000, 3))
    voxels[:, axis] = np.clip(np.round(voxels[:, axis] / 8), 1, (field.shape[axis] - 2) // 8) * 8
    step = np.eye(3)[axis] * 1e-3
    before, after = (field.distance(field.origin + field.voxel_size * (voxels + way * step)) for way in (-1, 1))
    assert np.abs(after - before).max() < 0.005 * field.voxel_size


def test_auto_chooses_by_size():
    sphere = trimesh.creation.icosphere(3)
    assert [sdfkit.bake(sphere, resolution=count).layout for count in (64, 520)] == ["dense", "sparse"]


@needs_shared
def test_the_bunny_at_1024_is_small_and_right(device):
    path = SHARED / "meshes" / "stanford-bunny.obj"
    field = sdfkit.bake(path, resolution=1024, device=device)
    assert field.nbytes <= 0.08 * 4 * np.prod(field.shape, dtype=float)
    mesh = sdfkit.read_mesh(path)
    near = field.surface.points + np.random.default_rng(0).normal(size=(5000, 3)) * field.voxel_size
    near = near[near[:, 1] > mesh.bounds[0, 1] + 0.04]  # above the holes, whose closures libigl does not see
    samples = field.origin + np.round((near - field.origin) / field.voxel_size) * field.voxel_size
    truth = true_distances(mesh, samples)
    assert (
        np.abs(np.abs(field.distance(samples)) - np.abs(truth))[np.abs(truth) < field.reach].max()
        < 0.01 * field.voxel_size
    )
