"""Many parts in one place, against formulas."""

import numpy as np
import pytest
import trimesh

import sdfkit
from support import box_distances, largest_step, sample_points


@pytest.mark.filterwarnings("ignore:.*(narrower than a voxel|vanished):sdfkit.SdfkitWarning")
def test_sixty_bars_that_cross_at_one_point(device):
    turns = [trimesh.transformations.random_rotation_matrix(each) for each in np.random.default_rng(0).random((60, 3))]
    bars = trimesh.util.concatenate([trimesh.creation.box((2, 0.1, 0.1), turn) for turn in turns])
    field = sdfkit.bake(bars, resolution=80, device=device)
    half = np.array([1, 0.05, 0.05])
    points = sample_points(field)
    outside = np.min([box_distances(points @ turn[:3, :3], -half, half) for turn in turns], axis=0)
    values = field.to_dense()
    assert np.abs(values - outside)[outside > 0].max() < 0.5 * field.voxel_size
    # No buried speck is left: every point of the cloud lies on the union's surface, and each sample is at least as deep
    # as in any one bar.
    cloud = np.min([box_distances(field.surface.points @ turn[:3, :3], -half, half) for turn in turns], axis=0)
    assert np.abs(cloud).max() < 0.05 * field.voxel_size
    assert (values <= outside + 0.5 * field.voxel_size).all()
    assert largest_step(field) < 1.5


def test_overlapping_cavities_are_one_void(device):
    cavities = [
        trimesh.creation.box(bounds=each) for each in ([(1, 1, 1), (2, 2, 2)], [(1.5, 1.1, 1.1), (2.5, 2.1, 2.1)])
    ]
    for cavity in cavities:
        cavity.invert()
    block = trimesh.creation.box(bounds=[(0, 0, 0), (3, 3, 3)])
    field = sdfkit.bake(trimesh.util.concatenate([block, *cavities]), resolution=69, device=device)
    assert field.volume == pytest.approx(27 - 2 + 0.5 * 0.9 * 0.9, rel=1e-4)
    assert field.distance([1.75, 1.55, 1.55]) == pytest.approx(np.hypot(0.25, 0.45), abs=field.voxel_size)
