"""One reader per layout on disk."""
