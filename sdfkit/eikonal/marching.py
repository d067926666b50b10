"""Fast marching by scikit-fmm, outwards from the exact band. It runs on one CPU core, whatever the device."""

from typing import Any

import numpy as np
import skfmm
import warp as wp

from sdfkit.compute.lanes import KERNEL_OPTIONS, unravel
from sdfkit.compute.workers import Workers
from sdfkit.eikonal.band import BAND, BRICK, band_of_brick, bricks_in, store_brick
from sdfkit.mesh.tree import Tree, TreeData

wp.set_module_options(KERNEL_OPTIONS)

# scikit-fmm starts from a zero crossing that it finds by interpolation, and ignores the other values. So the front
# starts at this distance, where both ends of each edge that it crosses are exact and no thin wall can slip between.
_FRONT = BAND - 1.0


@wp.kernel
def _fill_band(start: int, tree: TreeData, bricks: wp.vec3i, values_out: wp.array3d[float]) -> None:
    first = unravel(start + wp.tid(), bricks) * BRICK
    store_brick(band_of_brick(tree, first, BAND), first, 1.0, values_out)


def march(workers: Workers, tree: Tree, scale: float, values_out: Any) -> None:
    bricks = bricks_in(values_out.shape)
    workers.run(_fill_band, bricks.prod(), tree.data, wp.vec3i(*bricks), values_out, grain=16)
    values = values_out.numpy()
    beyond = values >= BAND
    if beyond.any():
        marched = skfmm.distance(np.subtract(values, _FRONT, dtype=np.float64, order="C"))
        marched += _FRONT
        np.maximum(marched, BAND, out=values, where=beyond, casting="same_kind")
    values *= scale
    values_out.assign(values)
