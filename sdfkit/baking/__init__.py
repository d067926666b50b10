"""Mesh -> Field: repair, band, vote, eikonal solve, cloud, report."""
