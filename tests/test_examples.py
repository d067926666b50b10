"""The examples that a new user meets first must run, and without a warning."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT


def run(code, folder):
    script = "import warnings, sdfkit\nwarnings.simplefilter('error', sdfkit.SdfkitWarning)\n" + code
    environment = os.environ | {"MPLBACKEND": "agg"}
    return subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("page", ["README.md", "docs/baking.md", "docs/dirty-meshes.md"])
def test_a_page(page, tmp_path):
    shutil.copytree(ROOT / "meshes", tmp_path / "meshes")
    blocks = [block.split("```")[0] for block in (ROOT / page).read_text("utf-8").split("```python\n")[1:]]
    result = run("\n".join([*blocks, "assert field.volume > 0"]), tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_prints_what_it_shows(path):
    cells = [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]
    result = run("\n".join("".join(cell["source"]) for cell in cells), path.parent)
    shown = "".join("".join(output.get("text", "")) for cell in cells for output in cell["outputs"])
    assert (result.returncode, result.stdout) == (0, shown), result.stderr
