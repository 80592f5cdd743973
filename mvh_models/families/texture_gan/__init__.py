"""3D-aware synthesis of textures for the body."""
