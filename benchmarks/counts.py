"""How a bake and a first query are shaped for a GPU, counted on the tests' simulated accelerator. Nothing is timed."""

import importlib
import sys

import numpy as np
import trimesh

import sdfkit
from common import ROOT, THREE, arrays, table

sys.path.append(str(ROOT / "tests"))
accelerator = importlib.import_module("accelerator")


def row(name: str, mesh: tuple[np.ndarray, np.ndarray], layout: str, resolution: int) -> list[object]:
    with accelerator.install().counted() as counts:
        sdfkit.bake(mesh, resolution=resolution, layout=layout, device=accelerator.NAME).distance([0, 0, 0])
    work = sum(launch.work for launch in counts.launches)
    heavy = [launch for launch in counts.launches if launch.work > 0.02 * work]
    megabytes = [
        f"{nbytes / 1e6:.2f}" for nbytes in (mesh[0].nbytes + mesh[1].nbytes, counts.to_device, counts.to_host)
    ]
    shape = f"{min(each.threads for each in heavy):,}", f"{max(each.imbalance for each in heavy):.0f}"
    return [f"{name}, {layout} at {resolution}", *megabytes, counts.waits, len(counts.launches), *shape]


if __name__ == "__main__":
    box = trimesh.creation.box()
    cases = [("A box", (np.array(box.vertices), np.array(box.faces, np.int32)), "dense", 512)]
    cases += [(name, arrays(name), "dense", 512) for name in reversed(THREE)]
    cases += [(THREE[0], arrays(THREE[0]), "sparse", 1024)]
    columns = ["Bake", "Mesh (MB)", "To the device (MB)", "To the host (MB)", "Waits", "Launches"]
    table("Counts", [*columns, "Fewest threads", "Busiest thread, by the mean"], (row(*case) for case in cases))
