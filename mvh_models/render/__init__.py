"""The mesh rasteriser and the Gaussian renderer."""
