"""Bake triangle meshes into signed distance fields and surface point clouds."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sdfkit import kernels, view
    from sdfkit.baking.bake import bake
    from sdfkit.errors import FieldError, MeshError, SdfkitError, SdfkitWarning
    from sdfkit.field.field import Field, load
    from sdfkit.mesh.reading import read_mesh

__all__ = [
    "Field",
    "FieldError",
    "MeshError",
    "SdfkitError",
    "SdfkitWarning",
    "bake",
    "kernels",
    "load",
    "read_mesh",
    "view",
]

# Warp, trimesh and matplotlib each take longer to import than `sdfkit --help` may, so a name loads on first use.
_HOMES = {
    "Field": "field.field",
    "FieldError": "errors",
    "MeshError": "errors",
    "SdfkitError": "errors",
    "SdfkitWarning": "errors",
    "bake": "baking.bake",
    "load": "field.field",
    "read_mesh": "mesh.reading",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(_import_module(f"sdfkit.{_HOMES[name]}"), name)
    if name in __all__:
        return _import_module(f"sdfkit.{name}")
    raise AttributeError(f"module 'sdfkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
