"""Write a file all at once or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sdfkit.errors import FieldError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream that becomes `path` if the block ends well. Otherwise an earlier file stays, and nothing is added."""
    temporary = None
    try:
        target = Path(os.path.realpath(path))  # write through a link, as `open` would
        if target.exists() and not target.is_file():
            raise FieldError(f"cannot write {path}: it is a folder or a device; give the name of a file")
        # Not `tempfile`, whose files only their owner may read.
        temporary = target.with_name(f".sdfkit-{secrets.token_hex(8)}.tmp")
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(OSError):  # there is no earlier file, or the file system has no permissions
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except FileNotFoundError:
        raise FieldError(f"cannot write {path}: its folder does not exist; make it first") from None
    except OSError as error:
        raise FieldError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if temporary is not None:
            with suppress(OSError):
                temporary.unlink()
