"""New views of a person from a few calibrated ones, guided by a fitted body."""
