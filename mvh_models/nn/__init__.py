"""Network blocks and optimisers that families share."""
