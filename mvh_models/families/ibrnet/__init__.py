"""New views of a person, blended from a few calibrated ones."""
