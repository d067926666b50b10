"""The command from the shell: its help, a first bake that compiles the kernels, and later ones."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import MESHES, THREE, arrays, table, timed

if __name__ == "__main__":
    arrays(THREE[0])
    with tempfile.TemporaryDirectory() as folder:

        def seconds(repeats: int, *arguments: object) -> float:
            command = [Path(sys.executable).with_name("sdfkit"), *arguments]
            environment = os.environ | {"WARP_CACHE_PATH": folder}
            run = lambda: subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)  # noqa: E731
            return timed(run, repeats)[0]

        bunny = MESHES / THREE[0]
        rows = [
            ("`sdfkit --help`", seconds(5, "--help")),
            (f"`sdfkit bake {bunny.name}`, the first time", seconds(1, "bake", bunny)),
            (f"`sdfkit bake {bunny.name}`", seconds(5, "bake", bunny)),
        ]
    table("From the shell", ["Command", "Time (s)"], rows)
