"""Compile every kernel of sdfkit for sm_90, so that a CUDA compile error is caught with no GPU."""

import importlib
import pkgutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import warp as wp

import sdfkit
from sdfkit.compute.startup import start_warp


def compile_module(name: str) -> int:
    """The number of kernels that the module has."""
    start_warp()
    source = importlib.import_module(name)
    module = source.pair_kernel(on_gpu=True).module if hasattr(source, "pair_kernel") else wp.get_module(name)
    kernels = len(module.kernels)
    if kernels:
        with tempfile.TemporaryDirectory() as folder:
            wp.compile_aot_module(module, arch=90, module_dir=folder, use_ptx=False)
    return kernels


if __name__ == "__main__":
    names = [module.name for module in pkgutil.walk_packages(sdfkit.__path__, "sdfkit.")]
    with ProcessPoolExecutor() as pool:
        total = sum(pool.map(compile_module, names))
    print(f"Compiled {total} kernels for sm_90.")
    sys.exit(total == 0)
