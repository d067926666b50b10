"""Read arrays from an `.npz` that may be damaged or hostile: nothing is allocated before its size is checked."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt

from sdfkit.compute.memory import require_memory
from sdfkit.errors import FieldError

# A file may unpack to this many bytes, or this many times its size. Real fields shrink less than tenfold.
_ALWAYS_UNPACKED = 2**28
_LARGEST_RATIO = 100
_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


class DamagedError(FieldError):
    """What is wrong with a file, as a clause. The loader adds the file's name, and what to do."""


@contextmanager
def _parsing(what: str) -> Iterator[None]:
    """On bad bytes zipfile, zlib and NumPy's header parser raise a dozen kinds of error, and warn."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except FieldError:
        raise
    except Exception as error:
        raise DamagedError(f"{what} cannot be read") from error


class Archive:
    def __init__(self, stream: BinaryIO, size: int) -> None:
        with _parsing("its table of contents"):
            self._zip = zipfile.ZipFile(stream)
        self._allowance = max(_ALWAYS_UNPACKED, _LARGEST_RATIO * size)

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._zip.namelist()

    def array(self, name: str, dtype: npt.DTypeLike, shape: tuple[int | None, ...]) -> npt.NDArray[Any]:
        """The array, which must have this type in either byte order, and this shape. None is any length."""
        if name not in self:
            raise DamagedError(f"'{name}' is missing")
        member = self._zip.getinfo(f"{name}.npy")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise DamagedError(f"'{name}' is compressed in a way that NumPy does not use")
        self._allowance -= member.file_size
        if self._allowance < 0:
            raise DamagedError(f"'{name}' would unpack to {member.file_size:,} bytes, far more than the file holds")

        with _parsing(f"'{name}'"), self._zip.open(member) as stream:
            found_shape, _, found = _HEADERS[np.lib.format.read_magic(stream)](stream)
            _check_header(name, found, np.dtype(dtype), found_shape, shape)
            if math.prod(found_shape) * found.itemsize != member.file_size - stream.tell():
                raise DamagedError(f"'{name}' does not have the size that its header states")
            if member.file_size > 2**24:
                require_memory(member.file_size, f"its '{name}'", "free some, or bake a coarser or a sparse field")
            stream.seek(0)
            array = np.asarray(np.lib.format.read_array(stream, allow_pickle=False), found.newbyteorder("="), order="C")
        if found.kind == "f" and array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
            raise DamagedError(f"'{name}' holds NaN or infinity")
        return array

    def number(self, name: str) -> float:
        return float(self.array(name, np.float64, ()))

    def text(self, name: str) -> str:
        array = self.array(name, np.str_, ())
        with _parsing(f"'{name}'"):
            return array.astype(array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le").rstrip("\0")


def _check_header(
    name: str, found: np.dtype[Any], dtype: np.dtype[Any], found_shape: tuple[int, ...], shape: tuple[int | None, ...]
) -> None:
    if found.kind != dtype.kind or (dtype.kind != "U" and found.itemsize != dtype.itemsize):
        raise DamagedError(f"'{name}' has type {found.name}, not {dtype.name}")
    if len(found_shape) != len(shape) or any(n not in (None, m) for n, m in zip(shape, found_shape, strict=True)):
        raise DamagedError(f"'{name}' has shape {found_shape}, not {str(shape).replace('None', 'n')}")
