"""The two ways to store a grid of distances. Both are indexed [x, y, z], and hold mesh units.

Their arrays are NumPy's, or Warp's where the samples lie on the device that made them.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import warp as wp

from sdfkit.compute.workers import size_in_bytes

BRICK = 8  # cells along a brick's edge
_LARGEST_LENGTH = 1e30  # leaves float32 room for sums and multiples
_LONGEST_AXIS = 2**24  # float32 counts no further

Shape = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Dense:
    """Every sample."""

    name: ClassVar[str] = "dense"

    values: Any  # float32 (nx, ny, nz), each at least 2

    @property
    def shape(self) -> Shape:
        nx, ny, nz = self.values.shape
        return nx, ny, nz

    @property
    def nbytes(self) -> int:
        return size_in_bytes(self.values)


@dataclass(frozen=True, eq=False)
class Sparse:
    """Bricks of 16-bit samples near the surface, over a coarse grid. Every sign change lies within a brick.

    Block (a, b, c) spans samples 8 a to 8 a + 8, and so on. Neighbours repeat the face that they share, so that a
    trilinear look-up needs one brick. The last block of an axis may reach past the last sample.
    """

    name: ClassVar[str] = "sparse"

    shape: Shape
    coarse: Any  # float32, at the corners of the blocks; interpolated where there is no brick
    slots: Any  # int32: for each block, a row of `bricks`, or -1
    bricks: Any  # int16 (m, 9, 9, 9), in multiples of `step`
    step: float

    @property
    def nbytes(self) -> int:
        return sum(map(size_in_bytes, (self.coarse, self.slots, self.bricks)))


Samples = Dense | Sparse


def on_host(samples: Samples) -> Samples:
    """The samples in NumPy arrays. Those of a GPU are copied."""
    arrays = {name: each.numpy() for name, each in vars(samples).items() if isinstance(each, wp.array)}
    return replace(samples, **arrays)


def block_counts(shape: Shape) -> Shape:
    """How many blocks cover a grid along each axis: the shape of `Sparse.slots`."""
    a, b, c = (-(-(int(n) - 1) // BRICK) for n in shape)
    return a, b, c


def frame_fault(shape: Shape, origin: npt.NDArray[np.float64], voxel_size: float) -> str | None:
    """Why kernels, which work in float32, cannot place such a grid; None if they can."""
    if not 1 / _LARGEST_LENGTH <= voxel_size <= _LARGEST_LENGTH:
        return f"voxel_size must be from {1 / _LARGEST_LENGTH:g} to {_LARGEST_LENGTH:g}, not {voxel_size}"
    if not (np.abs(origin) <= _LARGEST_LENGTH).all():
        return f"origin must be finite and within {_LARGEST_LENGTH:g}, not {origin.tolist()}"
    if max(shape) > _LONGEST_AXIS:
        return f"a grid may have {_LONGEST_AXIS:,} samples along an axis, not {max(shape):,}"
    return None
