"""Pictures of people from any side, from a random number."""
