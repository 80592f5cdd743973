"""Surfels of a person from a few views around them."""
