"""Animatable Gaussians: an avatar of one outfit."""
