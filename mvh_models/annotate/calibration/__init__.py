"""Calibrating a rig from videos of a ChArUco board."""
