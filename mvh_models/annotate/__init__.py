"""From the videos of a rig to a calibration, and to a capture that trains."""
