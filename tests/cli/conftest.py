import signal
import sys
from types import SimpleNamespace

import pytest
import trimesh

from sdfkit_cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run the command in this process, in a folder that holds box.stl."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    trimesh.creation.box((1, 2, 3)).export("box.stl")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sdfkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(code=end.value.code, out=out, err=err)

    return run
