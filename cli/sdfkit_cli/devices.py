"""The flag `--device`."""

import os
from typing import Annotated

import typer


def _hide_gpus(device: str | None) -> str | None:
    """With `--device cpu`, not even Warp's start-up sees a GPU, in this process or in those that it starts."""
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return device


DeviceFlag = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="cpu, cuda, cuda:1... Default: a GPU if there is one.",
        show_default=False,
        callback=_hide_gpus,
    ),
]
