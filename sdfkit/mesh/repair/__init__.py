"""Triangles as they come -> the surface of the solid that they mean, and the sheets beside it."""
