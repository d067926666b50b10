"""File or arrays -> clean triangles."""
