"""Readers, splits, view sampling and cropping."""
