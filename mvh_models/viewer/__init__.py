"""Captures and results in the browser, on viser."""
