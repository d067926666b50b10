"""`sdfkit info` and `sdfkit slice`."""

import io
from pathlib import Path
from typing import Annotated

import typer

import sdfkit
from sdfkit.errors import SdfkitError
from sdfkit_cli.outputs import check_writable

_PICTURES = (".png", ".svg", ".pdf")

FieldPath = Annotated[Path, typer.Argument(metavar="FIELD", help="A .sdf.npz file.")]


def info(
    path: FieldPath,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
) -> None:
    """Show a field's main figures and the report of its bake."""
    from sdfkit_cli.summary import describe, show
    from sdfkit_cli.terminal import say_json, say_warning

    field = sdfkit.load(path)
    if as_json:
        say_json({"path": str(path), **describe(field)})
        return
    show(str(path), field)
    for doubt in field.report.warnings:
        say_warning(doubt, stderr=False)  # here they are part of what was asked for


def draw_slice(
    path: FieldPath,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="PICTURE", help="A .png, .svg or .pdf file.")],
    axis: Annotated[str, typer.Option(metavar="NAME", help="The axis across the plane: x, y or z.")] = "z",
    at: Annotated[
        float | None, typer.Option(metavar="POSITION", help="Where along that axis. Default: the middle.")
    ] = None,
) -> None:
    """Draw a plane through a field."""
    from sdfkit_cli.terminal import say

    if out.suffix.lower() not in _PICTURES:
        raise SdfkitError(f"cannot draw into {out}: its suffix must be one of {', '.join(_PICTURES)}")
    check_writable(out, [path])
    field = sdfkit.load(path)

    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 5.5), dpi=150, layout="constrained")
    title = sdfkit.view.plot_slice(field, axis=axis, at=at, ax=figure.add_subplot()).get_title()
    picture = io.BytesIO()  # so that Ctrl-C during the drawing leaves an earlier picture as it was
    figure.savefig(picture, format=out.suffix[1:].lower(), bbox_inches="tight")
    out.write_bytes(picture.getvalue())
    say(f"{path} at {title} -> {out}")
