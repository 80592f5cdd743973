"""Parametric bodies: the open body, SMPL and SMPL-X."""
