"""Where the command's files go, and whether they can."""

import os
import tempfile
from collections import Counter
from pathlib import Path

from sdfkit.errors import SdfkitError

_SUFFIX = ".sdf.npz"


def _distinct_names(meshes: list[Path]) -> list[str]:
    """Each mesh's stem; where stems clash, its whole name; where those clash, a number as well.

    Case does not tell names apart, since on some file systems it does not tell files apart.
    """
    stems = Counter(mesh.stem.casefold() for mesh in meshes)
    wanted = [mesh.stem if stems[mesh.stem.casefold()] == 1 else mesh.name for mesh in meshes]
    reserved = {name.casefold() for name in wanted}
    names: dict[str, str] = {}
    for wish in wanted:
        name, number = wish, 1
        while name.casefold() in names or (number > 1 and name.casefold() in reserved):
            number += 1
            name = f"{wish}-{number}"
        names[name.casefold()] = name
    return list(names.values())


def plan_outputs(meshes: list[Path], out: str | None) -> dict[Path, Path]:
    """The file that each mesh is baked to. A folder that `out` names is made."""
    if out == "":
        raise SdfkitError("-o is empty; give the name of a file or a folder")
    several, target = len(meshes) > 1, Path(out or ".")
    meshes = list(dict.fromkeys(meshes))
    if out is None or out.endswith(("/", os.sep)) or target.is_dir() or (several and target.suffix != ".npz"):
        try:
            target.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SdfkitError(f"cannot make the folder {target}: {error.strerror}; choose another with -o") from None
        return {mesh: target / (name + _SUFFIX) for mesh, name in zip(meshes, _distinct_names(meshes), strict=True)}
    if several:
        raise SdfkitError(f"several meshes cannot be baked into the one file {target}; give a folder to -o")
    return {meshes[0]: target}


def check_writable(output: Path, inputs: list[Path]) -> None:
    """Fail now, and not after a long bake."""
    try:
        if output.exists():
            if not output.is_file():
                raise SdfkitError(f"cannot write {output}: it is a folder or a device; choose another path with -o")
            if any(each.exists() and output.samefile(each) for each in inputs):
                raise SdfkitError(f"the output {output} would overwrite an input; choose another path with -o")
        tempfile.TemporaryFile(dir=Path(os.path.realpath(output)).parent).close()
    except OSError as error:
        reason = error.strerror if os.path.isdir(output.parent) else "its folder does not exist"  # noqa: PTH112
        raise SdfkitError(f"cannot write {output}: {reason}; choose another path with -o") from None
