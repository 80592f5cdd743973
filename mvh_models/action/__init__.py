"""What the recognisers of actions in skeletons share."""
