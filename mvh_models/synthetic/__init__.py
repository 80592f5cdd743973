"""Procedural people, written in the MVHumanNet++ layout."""
