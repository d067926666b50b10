"""Triangles -> unsigned distances on a grid: the exact band, and the solvers that extend it. Lengths are voxels."""
