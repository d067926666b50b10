"""A field's main figures and its report, for people and for scripts."""

from collections.abc import Iterable, Iterator
from typing import Any

import sdfkit
from sdfkit_cli.terminal import say


def describe(field: "sdfkit.Field") -> dict[str, Any]:
    """What `--json` prints."""
    return {
        "layout": field.layout,
        "shape": list(field.shape),
        "origin": field.origin.tolist(),
        "voxel_size": field.voxel_size,
        "bounds": field.bounds.tolist(),
        "reach": field.reach,
        "nbytes": field.nbytes,
        "points": len(field.surface.points),
        "area": float(field.surface.areas.sum()),
        "volume": field.volume,
        "center_of_mass": field.center_of_mass.tolist(),
        "inertia": field.inertia.tolist(),
        "report": field.report.to_dict(),
    }


def _point(coordinates: Iterable[float], voxel_size: float) -> str:
    # Rounding first keeps noise such as 3e-17 from showing.
    return "(" + ", ".join(f"{round(x / voxel_size, 3) * voxel_size + 0.0:.6g}" for x in coordinates) + ")"


def _rows(field: "sdfkit.Field") -> Iterator[tuple[str, str]]:
    report, voxel = field.report, field.voxel_size
    yield "grid", f"{' x '.join(map(str, field.shape))}, {field.layout}, {field.nbytes / 1e6:,.1f} MB"
    yield "voxel size", f"{voxel:.6g}"
    yield "bounds", " to ".join(_point(corner, voxel) for corner in field.bounds)
    if field.layout == "sparse":
        yield "reach", f"{field.reach:.4g} ({field.reach / voxel:.3g} voxels)"
    yield "volume", f"{field.volume:.6g}, centred at {_point(field.center_of_mass, voxel)}"
    if len(field.surface.points):
        yield "surface", f"area {field.surface.areas.sum():.6g}, {len(field.surface.points):,} points"
    if report.solver is not None:
        yield "baked from", f"{report.triangles:,} triangles, interior {report.interior}, solver {report.solver}"
        if not report.defects:
            yield "defects", "none"
    for number, defect in enumerate(report.defects):
        yield "" if number else "defects", f"{defect.kind}: {defect.count:,}, {defect.action}"
    if report.doubtful_votes is not None:
        yield "doubtful votes", f"{100 * report.doubtful_votes:.2g}%"
    for label, length in ("surface error", report.surface_error), ("thinnest wall", report.thinnest_wall):
        if length is not None:
            yield label, f"{length:.3g} ({length / voxel:,.2f} voxels)"


def show(title: str, field: "sdfkit.Field") -> None:
    say((title, "bold"))
    for label, text in _rows(field):
        say((f"  {label:<16}", "dim"), text)
