"""The entry point. So that `--help` is quick, no module of the command imports NumPy, Warp or rich until it runs."""

import gc
import signal
import sys
from typing import Annotated

import typer

from sdfkit.errors import SdfkitError
from sdfkit_cli.baking import bake
from sdfkit_cli.checking import check
from sdfkit_cli.exporting import export
from sdfkit_cli.inspecting import draw_slice, info
from sdfkit_cli.simulating import simulate
from sdfkit_cli.viewing import view

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,  # rich's help takes longer to import than all the rest
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("bake")(bake)
app.command("info")(info)
app.command("slice")(draw_slice)
app.command("view")(view)
app.command("export")(export)
app.command("simulate")(simulate)
app.command("check")(check)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sdfkit {version('sdfkit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Bake triangle meshes into signed distance fields, look at them, and simulate collisions."""


def main() -> None:
    # Python's default for SIGTERM skips `finally` blocks, which would leave a half-written temporary file behind.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Importing Warp makes a million objects that all stay. Looking for garbage among them took a fifth of a bake.
    gc.set_threshold(200_000)
    try:
        app(prog_name="sdfkit")
    except (SdfkitError, OSError, MemoryError) as error:
        from sdfkit_cli.terminal import say_error

        say_error("the memory ran out; free some, or use a coarser field" if isinstance(error, MemoryError) else error)
        sys.exit(1)
    finally:
        gc.freeze()  # nor once more on the way out
