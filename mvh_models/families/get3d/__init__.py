"""GET3D: textured meshes of new people."""
