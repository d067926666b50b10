"""One pass from triangles to samples on a given grid: repair, vote, band and eikonal solve.

Importing a module of kernels takes Warp about 10 ms, so those that most bakes do not need are imported on use.
"""

from dataclasses import dataclass, replace
from typing import Any

from sdfkit.baking.accuracy import solid_error
from sdfkit.baking.body import Body
from sdfkit.baking.dense import bake_dense
from sdfkit.baking.options import Options
from sdfkit.baking.plan import Plan
from sdfkit.baking.progress import Progress
from sdfkit.baking.vote import vote
from sdfkit.baking.walls import lost_areas
from sdfkit.compute.workers import Workers
from sdfkit.field.layouts import Samples
from sdfkit.mesh.indexed import IndexedMesh, in_voxels
from sdfkit.mesh.repair.pipeline import repair
from sdfkit.mesh.repair.solid import Solid
from sdfkit.mesh.tree import Tree, build_tree

# Voxels between the points at which the surface error is read. A tolerance is a promise, so it is read more closely.
_PROBES = 1.5
_CLOSE_PROBES = 0.3


@dataclass(frozen=True)
class Pass:
    plan: Plan
    solid: Solid
    body: Body
    samples: Samples
    surface: Any  # triangles in voxels, for the cloud and the mass
    doubtful: float  # the share of split votes
    patched: float  # square voxels of closure that the vote added
    error: float  # mesh units


def run_pass(workers: Workers, mesh: IndexedMesh, plan: Plan, options: Options, progress: Progress) -> Pass:
    progress.stage("repairing", 0.0, 0.25)
    solid = repair(workers, in_voxels(workers, mesh, plan.origin, plan.voxel_size), options.interior)

    progress.stage("voting", 0.25, 0.35)
    body, doubtful, patched = _find_body(workers, solid, plan, options)

    progress.stage("solving", 0.35, 0.9)
    samples = _solve(workers, body, plan, options.solver)

    progress.stage("measuring", 0.9, 1.0)
    error = solid_error(workers, samples, body, _CLOSE_PROBES if options.tolerance else _PROBES)
    surface = None
    if body.sheets is not None or not solid.sealed:  # the triangles do not bound the body, but the field does
        from sdfkit.baking.shells import shell_error
        from sdfkit.field.contour import zero_triangles

        surface = zero_triangles(workers, samples)
        if body.sheets is not None:
            error = max(error, shell_error(workers, body, surface) * plan.voxel_size)
    if surface is None or len(surface) == 0:
        surface = next(tree for tree in (solid.boundary, solid.sheets) if tree).data.triangles
    return Pass(plan, solid, body, samples, surface, doubtful, patched, error)


def _find_body(workers: Workers, solid: Solid, plan: Plan, options: Options) -> tuple[Body, float, float]:
    """The body, the share of split votes, and the square voxels of closure that they called for."""
    body = Body(solid.boundary, None, solid.sheets, plan.thickness / 2)
    if solid.boundary is None:
        return body, 0.0, 0.0
    votes = vote(workers, solid.boundary, plan.voted_shape)
    body = replace(body, signs=votes.signs)
    patched = 0.0
    if votes.doubtful:
        from sdfkit.baking.closures import find_closures

        closures = find_closures(workers, solid.boundary, votes.signs, plan.shape)
        body, patched = replace(body, boundary=_joined(workers, body.boundary, closures)), len(closures) / 2
    if options.thickness is not None:
        from sdfkit.baking.shells import cores_to_grow

        lost = lost_areas(workers, solid.boundary, votes.signs, plan.shape)
        cores = cores_to_grow(workers, solid.boundary, lost, plan.thickness)
        body = replace(body, sheets=_joined(workers, body.sheets, cores))
    return body, votes.doubtful, patched


def _solve(workers: Workers, body: Body, plan: Plan, solver: str) -> Samples:
    if not plan.sparse:
        return bake_dense(workers, body, plan, solver)
    from sdfkit.baking.sparse import bake_sparse

    return bake_sparse(workers, body, plan)


def _joined(workers: Workers, tree: Tree | None, more: Any) -> Tree | None:
    if len(more) == 0:
        return tree
    return build_tree(workers, more if tree is None else workers.concatenate(tree.data.triangles, more))
