"""Start Warp without printing anything, and leave its settings as the user had them."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import warp as wp
from warp._src import context

from sdfkit.errors import SdfkitError

_LOCK = threading.RLock()  # the log level and descriptor 2 belong to the whole process
_NO_DRIVER = b"Warp CUDA "  # how the lines begin that Warp's native code writes on a machine without a GPU


@contextmanager
def quiet_warp() -> Iterator[None]:
    """Turn off Warp's banner and its line for each module, for one thread at a time. A debug level is left alone."""
    with _LOCK:
        if wp.config.log_level == wp.LOG_DEBUG:
            yield
        else:
            with wp.ScopedLogLevel(wp.LOG_ERROR):
                yield


@contextmanager
def _without_driver_messages() -> Iterator[None]:
    """Hold back what is written to descriptor 2, and then pass on all of it but Warp's lines about the driver."""
    with suppress(AttributeError, OSError, ValueError):  # `sys.stderr` may be None, or closed
        sys.stderr.flush()
    try:
        original = os.fdopen(os.dup(2), "wb")
        held = tempfile.TemporaryFile()  # noqa: SIM115
    except OSError:  # there is no descriptor 2, or no folder for temporary files
        yield
        return
    with original, held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)
            held.seek(0)
            original.writelines(line for line in held if not line.startswith(_NO_DRIVER))


def cache_error(folder: str, error: OSError) -> SdfkitError:
    return SdfkitError(
        f"cannot use Warp's kernel cache in {folder}: {error.strerror or error}; "
        "set the environment variable WARP_CACHE_PATH to a folder that is writable and has room"
    )


def start_warp() -> None:
    """Initialise Warp, unless it is running. Any number of threads may call this at once."""
    if context.runtime is not None:
        return
    with quiet_warp(), _without_driver_messages():
        try:
            wp.init()
        except OSError as error:
            if wp.config.kernel_cache_dir is None:  # Warp sets it just before it makes the folder
                raise
            raise cache_error(wp.config.kernel_cache_dir, error) from None
