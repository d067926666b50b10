"""Pictures of fields, drawn with matplotlib."""

from sdfkit.view.slices import plot_slice

__all__ = ["plot_slice"]
