"""Shapes whose distances are known exactly, and fields of both layouts sampled from them."""

import numpy as np

from sdfkit.field.field import Field
from sdfkit.field.layouts import Dense, Sparse
from sdfkit.field.report import Report

LAYOUTS = ["dense", "sparse"]


def sphere(radius, center=(0, 0, 0)):
    return lambda p: np.linalg.norm(p - np.asarray(center), axis=-1) - radius


def box(half):
    def distance(p):
        beyond = np.abs(p) - half
        return np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(axis=-1), 0)

    return distance


def torus(major, minor):
    return lambda p: np.hypot(np.hypot(p[..., 0], p[..., 1]) - major, p[..., 2]) - minor


def grid_points(shape, origin=(0, 0, 0), voxel_size=1.0):
    return np.asarray(origin) + voxel_size * np.moveaxis(np.indices(shape), 0, -1)


def sample(distance, shape, origin=(0, 0, 0), voxel_size=1.0, layout="dense"):
    """Written from the description of the layouts, with none of the baker's code."""
    if layout == "dense":
        return Dense(distance(grid_points(shape, origin, voxel_size)).astype(np.float32))
    blocks = -(-(np.array(shape) - 1) // 8)
    values = distance(grid_points(8 * blocks + 1, origin, voxel_size))
    cubes = np.lib.stride_tricks.sliding_window_view(values, (9, 9, 9))[::8, ::8, ::8]
    near = np.abs(cubes).min(axis=(3, 4, 5)) < 3 * voxel_size
    slots = np.where(near, near.cumsum().reshape(near.shape) - 1, -1).astype(np.int32)
    step = voxel_size / 1024
    bricks = np.round(cubes[near] / step).astype(np.int16)
    return Sparse(tuple(shape), values[::8, ::8, ::8].astype(np.float32), slots, bricks, step)


def make_field(distance, shape, origin=(0, 0, 0), voxel_size=1.0, layout="dense", report=None):
    samples = sample(distance, shape, origin, voxel_size, layout)
    return Field(samples, origin, voxel_size, surface=None, mass=None, report=report or Report(), reach=3 * voxel_size)


def make_ball(layout="dense", radius=1.0, center=(0.0, 0.0, 0.0)):
    """A ball of 24 voxels' radius, off the centre of a grid that is not a cube."""
    voxel_size = radius / 24
    origin = np.asarray(center) - voxel_size * np.array([28.3, 29.6, 31.1])
    return make_field(sphere(radius, center), (58, 60, 65), origin, voxel_size, layout)


def directions(count, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
