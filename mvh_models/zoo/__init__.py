"""Finding families by name, and reading and writing model folders."""
