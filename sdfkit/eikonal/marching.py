"""Fast marching by scikit-fmm, outwards from the exact band. It runs on one CPU core, whatever the device."""

from typing import Any

import numpy as np
import warp as wp

from sdfkit.compute.lanes import KERNEL_OPTIONS, unravel
from sdfkit.compute.workers import Workers
from sdfkit.eikonal.band import BRICK, band_of_brick, bricks_in, store_brick
from sdfkit.mesh.tree import Tree, TreeData

wp.set_module_options(KERNEL_OPTIONS)


@wp.kernel
def _fill_band(start: int, tree: TreeData, bricks: wp.vec3i, width: float, values_out: wp.array3d[float]) -> None:
    first = unravel(start + wp.tid(), bricks) * BRICK
    store_brick(band_of_brick(tree, first, width), first, 1.0, values_out)


def march(workers: Workers, tree: Tree, width: float, scale: float, values_out: Any) -> None:
    import skfmm  # only on use: it is the one dependency that is compiled at installation

    bricks = bricks_in(values_out.shape)
    workers.run(_fill_band, bricks.prod(), tree.data, wp.vec3i(*bricks), width, values_out, grain=16)
    values = values_out.numpy()
    beyond = values >= width * (1 - 1e-6)
    if beyond.any():
        # scikit-fmm starts from a zero crossing that it interpolates, and ignores all other values. So the front starts
        # where both ends of each edge that it crosses are exact, and no thin wall can slip between them.
        front = width - 1.0
        marched = skfmm.distance(np.subtract(values, front, dtype=np.float64, order="C"))
        marched += front
        np.maximum(marched, width, out=values, where=beyond, casting="same_kind")
    values *= scale
    values_out.assign(values)
