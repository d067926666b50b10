"""Small pieces of work whose results are known, and that are not chaotic, so that all devices must agree on them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import trimesh

import sdfkit

Values = npt.NDArray[np.floating[Any]]

_MAJOR, _MINOR = 1.0, 0.4  # the radii of the sample torus
_RESOLUTION = 384  # a GPU sweeps only grids of about this size or more; smaller ones it searches whole
_RADIUS = 0.01  # m, of a grain; also the spacing of the liquid
_SIDE = 0.1  # m, of the baked cube
_SECONDS = 0.3


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[str], tuple[Values, Values]]  # from a device's name to what was found, and what theory expects
    unit: str
    tolerance: float  # of the largest error against theory, and of the largest difference from the CPU


def _bake(layout: str, device: str) -> tuple[Values, Values]:
    """Distances to a tilted torus, within the reach of the field."""
    rotation = trimesh.transformations.euler_matrix(0.7, 0.4, 0.0)[:3, :3]  # type: ignore[no-untyped-call]
    torus = trimesh.creation.torus(_MAJOR, _MINOR, 256, 96)
    field = sdfkit.bake(
        (torus.vertices @ rotation.T, torus.faces), resolution=_RESOLUTION, layout=layout, device=device
    )
    points = np.random.default_rng(0).uniform(field.bounds[0], field.bounds[1], (200_000, 3))
    x, y, z = (points @ rotation).T
    expected = np.hypot(np.hypot(x, y) - _MAJOR, z) - _MINOR
    # A trilinear look-up rounds the crease along the torus's core.
    kept = np.abs(expected) < field.reach if layout == "sparse" else expected > -0.9 * _MINOR
    return field.distance(points[kept]) / field.voxel_size, expected[kept] / field.voxel_size


def _drop(contact: str, device: str) -> tuple[Values, Values]:
    """The heights at which columns of two grains come to rest, on a plane and on a baked cube, and that of the cube."""
    world, dead = sdfkit.World(contact=contact, device=device), sdfkit.Material(restitution=0.1)
    world.add_body(sdfkit.Plane(), motion="static", material=dead)
    field = sdfkit.bake(trimesh.creation.box((_SIDE,) * 3), resolution=48, points=1000, device=device)
    cube = world.add_body(field, position=(0, 0, _SIDE / 2 + _RADIUS), material=dead)
    world.add_body(field, position=(2 * _SIDE, 0, _SIDE / 2), motion="static", material=dead)
    resting = np.array(
        [(x, 0, base + k * _RADIUS) for x, base in ((-2 * _SIDE, 0), (2 * _SIDE, _SIDE)) for k in (1, 3)]
    )
    grains = world.add_particles(resting + (0, 0, _RADIUS), radius=_RADIUS, material=dead)  # noqa: RUF005
    world.advance(_SECONDS)
    found = np.append(grains.positions[:, 2], cube.position[2])
    return found / _RADIUS, np.append(resting[:, 2], _SIDE / 2) / _RADIUS


def _drape(device: str) -> tuple[Values, Values]:
    """The heights at which a rope and a cloth come to rest on a plane."""
    world = sdfkit.World(contact="projection", device=device)
    world.add_body(sdfkit.Plane(), motion="static")
    rope = world.add_rope(np.linspace((0, -0.2, 0.05), (0.5, -0.2, 0.05), 8), radius=_RADIUS)
    corners = [(0, 0, 0.05), (0.2, 0, 0.05), (0.2, 0.2, 0.05), (0, 0.2, 0.05)]
    cloth = world.add_cloth((corners, [(0, 1, 2), (0, 2, 3)]), thickness=2 * _RADIUS)
    world.advance(_SECONDS)
    found = np.append(rope.positions[:, 2], cloth.positions[:, 2]) / _RADIUS
    return found, np.ones_like(found)


def _pour(device: str) -> tuple[Values, Values]:
    """The mean height of water that has dropped to the bottom of its tank."""
    world, side, depth = sdfkit.World(device=device), 8 * _RADIUS, 6 * _RADIUS
    world.add_boundary(sdfkit.Box((side, side, 4 * depth)), position=(0, 0, 2 * depth))
    places = world.fill(sdfkit.Box((side, side, depth)), _RADIUS, position=(0, 0, depth / 2 + _RADIUS))
    water = world.add_liquid(places, _RADIUS)
    world.advance(_SECONDS)
    return water.positions[:, 2].mean(keepdims=True) / _RADIUS, np.array([depth / 2 / _RADIUS])


CASES = (
    Case("dense bake", functools.partial(_bake, "dense"), "voxels", 0.5),
    Case("sparse bake", functools.partial(_bake, "sparse"), "voxels", 0.1),
    Case("soft contact", functools.partial(_drop, "soft"), "radii", 0.1),
    Case("projection", functools.partial(_drop, "projection"), "radii", 0.1),
    Case("rope and cloth", _drape, "radii", 0.1),
    Case("liquid", _pour, "spacings", 0.25),
)
