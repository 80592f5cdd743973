"""2D Gaussian Splatting of one frame, for its depth."""
