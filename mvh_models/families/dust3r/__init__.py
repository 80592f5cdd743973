"""Points, depth and cameras from uncalibrated photos."""
