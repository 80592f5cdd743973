"""Cameras, Gaussians and meshes."""
