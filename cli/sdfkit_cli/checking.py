"""`sdfkit check`."""

import typer


def check() -> None:
    """Bake and simulate on the CPU and on each GPU, and compare the results."""
    from sdfkit_cli.check.run import check_devices

    if not check_devices():
        raise typer.Exit(1)
