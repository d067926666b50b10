"""`sdfkit bake`."""

import time
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import sdfkit
from sdfkit.errors import FieldError, MeshError, SdfkitError, SdfkitWarning
from sdfkit_cli.outputs import check_writable, plan_outputs


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def bake(
    meshes: Annotated[list[Path], typer.Argument(metavar="MESH", help="OBJ, STL, PLY, OFF, GLB, glTF, DAE or 3MF.")],
    out: Annotated[
        str | None,
        typer.Option("--out", "-o", metavar="OUT", help="A file for one mesh, or a folder. Default: ./NAME.sdf.npz."),
    ] = None,
    resolution: Annotated[int | None, _option("Samples along the longest axis. Default: 128.", "N")] = None,
    voxel_size: Annotated[float | None, _option("Spacing of the samples, instead of --resolution.", "LENGTH")] = None,
    tolerance: Annotated[float | None, _option("Largest surface error, instead of --resolution.", "LENGTH")] = None,
    padding: Annotated[int | None, _option("Voxels around the mesh. Default: 4.", "N")] = None,
    scale: Annotated[float | None, _option("Factor on the mesh's coordinates. Default: 1.", "FACTOR")] = None,
    reach: Annotated[float | None, _option("Keep full accuracy this far from the surface.", "LENGTH")] = None,
    solver: Annotated[str | None, _option("sweep (default), fmm or exact.", "NAME")] = None,
    interior: Annotated[str | None, _option("auto (default), solid or shell.", "NAME")] = None,
    thickness: Annotated[float | None, _option("Of a shell; for a solid, the thinnest wall to keep.", "LENGTH")] = None,
    layout: Annotated[str | None, _option("auto (default), dense or sparse.", "NAME")] = None,
    points: Annotated[int | None, _option("Points in the surface cloud. Default: 5000.", "N")] = None,
    seed: Annotated[int | None, _option("Seed of the surface cloud. Default: 0.", "N")] = None,
    device: Annotated[str | None, _option("cpu, cuda, cuda:1... Default: a GPU if there is one.", "NAME")] = None,
    threads: Annotated[int | None, _option("CPU threads. Default: one for each core.", "N")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="On a warning, fail and write no file.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each mesh.")] = False,
) -> None:
    """Bake meshes into signed distance fields."""
    given = {
        "resolution": resolution,
        "voxel_size": voxel_size,
        "tolerance": tolerance,
        "padding": padding,
        "scale": scale,
        "reach": reach,
        "solver": solver,
        "interior": interior,
        "thickness": thickness,
        "layout": layout,
        "points": points,
        "seed": seed,
        "device": device,
        "threads": threads,
    }
    options = {name: value for name, value in given.items() if value is not None}  # the library has the defaults
    if not _bake_all(plan_outputs(meshes, out), options, strict=strict, as_json=as_json):
        raise typer.Exit(1)


def _bake_all(outputs: dict[Path, Path], options: dict[str, Any], *, strict: bool, as_json: bool) -> bool:
    from sdfkit_cli.terminal import say_error, say_json

    for output in outputs.values():
        check_writable(output, list(outputs))
    succeeded = True
    for mesh, output in outputs.items():
        record: dict[str, Any] = {"mesh": str(mesh), "path": None, "error": None}
        hopeless = False
        try:
            _bake_one(mesh, output, options, record, strict=strict, quiet=as_json)
        except (MeshError, FieldError) as error:
            record["error"] = str(error) if mesh.name in str(error) else f"{mesh}: {error}"
        except MemoryError:
            record["error"] = f"{mesh}: the memory ran out; lower --resolution, or use --layout sparse"
        except SdfkitError as error:  # an option or the device, which would fail every mesh alike
            record["error"], hopeless = str(error), True
        if as_json:
            say_json(record)
        if record["error"] is not None:
            say_error(record["error"])
            succeeded = False
        if hopeless:
            break
    return succeeded


def _bake_one(
    mesh: Path, output: Path, options: dict[str, Any], record: dict[str, Any], *, strict: bool, quiet: bool
) -> None:
    """Bake, save and tell. `record` gains what is known, even if a later step fails."""
    from sdfkit_cli.summary import describe, show
    from sdfkit_cli.terminal import progress_bar, say_warning

    began = time.perf_counter()
    with progress_bar(mesh.name) as progress, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", SdfkitWarning)
        field = sdfkit.bake(mesh, progress=progress, **options)
        doubts = dict.fromkeys([*field.report.warnings, *(str(each.message) for each in caught)])
        refused = strict and bool(doubts)
        if not refused:
            field.save(output)
            record["path"] = str(output)
    record |= {"seconds": round(time.perf_counter() - began, 3), **describe(field)}
    if not quiet:
        show(str(mesh) if refused else f"{mesh} -> {output} in {record['seconds']:.1f} s", field)
    for doubt in doubts:
        say_warning(f"{mesh}: {doubt}")
    if refused:
        record["error"] = f"{mesh}: the bake gave a warning and --strict is set, so {output} was not written"
