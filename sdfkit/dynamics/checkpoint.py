"""The checkpoint file. docs/checkpoints.md is its specification."""

import json
import math
import os
from dataclasses import asdict
from typing import Any

import numpy as np
import warp as wp

from sdfkit.compute.tables import Rows
from sdfkit.dynamics import stored_things
from sdfkit.dynamics.columns import flatten, read_like
from sdfkit.dynamics.contents import Stale
from sdfkit.dynamics.driver import Driver
from sdfkit.dynamics.engine import Engine
from sdfkit.dynamics.entries import MOTIONS, Batch, Family, Member, Options, Projection, take_name
from sdfkit.dynamics.flows import Region
from sdfkit.dynamics.kinds import start
from sdfkit.dynamics.material import Material
from sdfkit.dynamics.soundness import check_snapshot
from sdfkit.errors import FieldError, MeshError, SimulationError
from sdfkit.field import file
from sdfkit.field.archive import Archive, DamagedError, as_path, opened
from sdfkit.field.atomic import replacing
from sdfkit.field.field import Field
from sdfkit.shapes import inputs
from sdfkit.shapes.analytic import KINDS, Analytic
from sdfkit.shapes.library import AnyShape
from sdfkit.shapes.triangle_mesh import TriangleMesh

FORMAT = "sdfkit-world"
VERSION = 1
_KIND = "checkpoint"


def _timing(engine: Engine) -> dict[str, Rows]:
    return {name: table.edit() for name, table in engine.timing().items()}


def _describe(driver: Driver, shapes: dict[AnyShape, int]) -> dict[str, Any]:
    contents, options = driver.contents, driver.contents.options
    return {
        "gravity": options.gravity.tolist(),
        "dt": options.dt,
        "periodic": None if options.periodic is None else options.periodic.tolist(),
        "mutual_gravity": options.mutual_gravity,
        "projection": options.projection and asdict(options.projection),
        "next_id": contents.next_id,
        "surfaces": [asdict(surface) for surface in contents.surfaces],
        "shapes": [
            {"kind": type(each).__name__} | (vars(each) if isinstance(each, Analytic) else {}) for each in shapes
        ],
        "batches": [asdict(batch) for batch in contents.batches],
        "flows": stored_things.describe_flows(driver.flows, shapes),
        "bodies": [
            {
                name: getattr(member, name)
                for name in ("id", "name", "inverted", "motion", "group", "mass", "unyielding", "scale")
            }
            | {"batch": member.batch and contents.batches.index(member.batch)}
            | {"shape": shapes[member.shape], "material": asdict(member.material)}
            for member in contents.members
        ],
        "particles": [
            {
                name: getattr(family, name)
                for name in ("name", "self_collide", "two_way", "radius", "unyielding", "quality")
            }
            | {
                "material": asdict(family.material),
                "strand": family.strand and stored_things.describe_strand(family.strand),
            }
            for family in contents.families
        ],
    }


def write(path: str | os.PathLike[str], driver: Driver) -> None:
    contents = driver.contents
    users: list[Member | Region] = [*contents.members, *driver.flows.sources, *driver.flows.sinks]
    shapes = {shape: index for index, shape in enumerate(dict.fromkeys(each.shape for each in users))}
    arrays: dict[str, Any] = {"format": FORMAT, "version": np.int64(VERSION)}
    arrays["world"] = json.dumps(_describe(driver, shapes))
    arrays |= flatten(contents.snapshot(), "state") | flatten(_timing(contents.engine), "timing") | driver.stored()
    for family in contents.families:
        arrays |= flatten({"ids": family.ids, "radii": family.radii}, f"particles/{family.index}")
        if family.strand is not None:
            arrays |= stored_things.strand_arrays(family.strand, f"particles/{family.index}")
    arrays |= stored_things.flow_arrays(driver.flows)
    for shape, index in shapes.items():
        if isinstance(shape, Field):
            arrays |= {f"shapes/{index}/{name}": array for name, array in file.arrays_of(shape._contents()).items()}
        elif isinstance(shape, TriangleMesh):
            arrays |= flatten({"vertices": shape._vertices, "faces": shape._faces.astype(np.int64)}, f"shapes/{index}")
    try:
        with replacing(as_path(path, _KIND)) as stream:
            np.savez(stream, **arrays)
    except FieldError as error:
        raise SimulationError(str(error)) from None


def _read_shape(archive: Archive, index: int, entries: dict[str, Any], device: str) -> AnyShape:
    kind = entries.pop("kind")
    if kind not in ("Field", "TriangleMesh"):
        return KINDS[kind](**entries)
    with archive.within(f"shapes/{index}"):
        if kind == "TriangleMesh":
            return TriangleMesh(
                (archive.array("vertices", np.float64, (None, 3)), archive.array("faces", np.int64, (None, 3)))
            )
        return Field(**vars(file.read_contents(archive)), device=device)


def _read_things(archive: Archive, world: dict[str, Any], driver: Driver) -> None:
    contents, engine = driver.contents, driver.contents.engine
    contents.next_id = inputs.whole(world["next_id"], "next_id", 2**62)
    for surface in world["surfaces"]:
        contents.surface_of(Material(**surface))
    device = str(engine.workers.device)
    shapes = [_read_shape(archive, index, entries, device) for index, entries in enumerate(world["shapes"])]
    for entries in world["batches"]:
        contents.batches.append(Batch(**entries | {"material": Material(**entries["material"])}))
    for index, body in enumerate(world["bodies"]):
        shape, motion = shapes[body["shape"]], inputs.choice(body["motion"], "motion", MOTIONS)
        facts = shape, engine.library.form(shape), bool(body["inverted"]), Material(**body["material"]), motion
        mass = math.inf if body["mass"] == math.inf else inputs.number(body["mass"], "mass", inputs.SMALLEST**4)
        traits = contents.take_unyielding(body["unyielding"]), inputs.length(body["scale"], "scale")
        batch = None if body["batch"] is None else contents.batches[body["batch"]]
        contents.members.append(
            Member(int(body["id"]), take_name(body["name"]), *facts, body["group"], mass, index, *traits, batch)
        )
        contents.admit(contents.members[-1])
    for index, entries in enumerate(world["particles"]):
        ids = archive.array(f"particles/{index}/ids", np.int64, (None,))
        radii = inputs.lengths(archive.array(f"particles/{index}/radii", np.float64, ids.shape), "radius", len(ids))
        entries |= {
            "material": Material(**entries["material"]),
            "unyielding": contents.take_unyielding(entries["unyielding"]),
        }
        if entries["strand"] is not None:
            entries["strand"] = stored_things.read_strand(
                archive, f"particles/{index}", entries["strand"], contents, len(ids)
            )
        contents.add_family(Family(**entries, ids=ids, radii=radii))
    driver.flows = stored_things.read_flows(archive, world["flows"], contents, shapes)


def _read_world(archive: Archive, device: str | wp.Device | None, threads: int | None) -> Driver:
    world = json.loads(archive.text("world"))
    projection = Projection.take("projection" if world["projection"] else "soft", world["projection"] or {})
    options = Options.take(world["gravity"], world["dt"], world["periodic"], world["mutual_gravity"], projection)
    driver = start(options, device, threads)
    contents, engine = driver.contents, driver.contents.engine
    _read_things(archive, world, driver)
    snapshot, timing = read_like(archive, engine.template(contents), "state"), _timing(engine)
    for name, rows in read_like(archive, timing, "timing").items():
        timing[name][...] = rows
    check_snapshot(snapshot, contents, driver.clock)
    engine.check(snapshot, contents)
    contents.install(snapshot)
    driver.restore(archive)
    contents.stale = Stale.NOTHING
    return driver


def read(path: str | os.PathLike[str], device: str | wp.Device | None, threads: int | None) -> Driver:
    try:
        with opened(path, _KIND, "World.save writes one", "copy it again, or use an earlier one") as archive:
            if "format" not in archive or archive.text("format") != FORMAT:
                raise FieldError("it is an archive, but not a checkpoint; for a field, use sdfkit.load")
            archive.check_version(VERSION)
            try:
                return _read_world(archive, device, threads)
            except (
                SimulationError,
                MeshError,
                LookupError,
                TypeError,
                ValueError,
                AttributeError,
                RecursionError,
            ) as error:
                raise DamagedError(f"its world makes no sense: {error}") from error
    except FieldError as error:
        raise SimulationError(str(error)) from None
