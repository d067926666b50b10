"""The two errors that every format can have."""

from sdfkit.errors import MeshError


def truncated(detail: str) -> MeshError:
    return MeshError(f"the file is truncated ({detail}); copy or export it again")


def damaged(detail: str) -> MeshError:
    return MeshError(f"{detail}; correct the file or export it again")
