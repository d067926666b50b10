"""Load the compiled module of a kernel from Warp's cache, and compile it again if the cached files are damaged.

Warp runs whatever it finds in its cache, and a damaged binary can crash the process. So each file that has loaded
once gets a marker beside it: an empty file whose name ends in the checksum.
"""

import errno
import os
import shutil
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import warp as wp

from sdfkit.compute.startup import cache_error, quiet_warp

_COMPILED = (".o", ".cubin", ".ptx", ".meta")
_ROOM = 2**24  # bytes that must be free for a module: LLVM aborts the process if it cannot finish a file

_loaded: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()  # the devices of each module


def _marker(path: Path) -> Path:
    return path.with_name(f"{path.name}.{zlib.crc32(path.read_bytes()):08x}.crc32")


def _is_damaged(folder: Path) -> bool:
    files = [path for path in folder.glob("*") if path.suffix in _COMPILED]
    return any(not _marker(path).exists() and any(folder.glob(f"{path.name}.*.crc32")) for path in files)


def _discard(folder: Path) -> None:
    with suppress(FileNotFoundError):  # another process was first
        shutil.rmtree(folder)


def _load(module: Any, device: wp.Device, folder: Path) -> None:
    disk = shutil.disk_usage(folder.parent if folder.parent.exists() else folder.anchor)
    if not folder.exists() and disk.total and disk.free < _ROOM:  # some network file systems state no size at all
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    wp.load_module(module, device=device)
    with suppress(OSError):  # a read-only cache that has the module is fine
        for path in folder.glob("*"):
            if path.suffix in _COMPILED and not (marker := _marker(path)).exists():
                marker.touch()


def load_kernel(kernel: Any, device: wp.Device) -> None:
    """Call this before a launch. Raises SdfkitError if the cache is needed and cannot be written."""
    module = kernel.module
    if device.alias in _loaded.get(module, ()):
        return
    with quiet_warp():
        cache = wp.config.kernel_cache_dir
        folder = Path(cache, module.get_module_identifier(1 if device.is_cpu else None))
        try:
            with suppress(FileNotFoundError):
                if _is_damaged(folder):
                    _discard(folder)
            was_cached = folder.exists()
            try:
                _load(module, device, folder)
            except Exception:  # Warp raises the base class for a binary that it cannot load
                if not was_cached:
                    raise
                _discard(folder)
                module.unload()
                _loaded.pop(module, None)
                _load(module, device, folder)
        except OSError as error:
            raise cache_error(cache, error) from None
        _loaded.setdefault(module, set()).add(device.alias)
