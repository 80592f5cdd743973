"""A picture of a person from a sentence and a body pose."""
