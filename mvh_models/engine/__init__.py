"""The one training loop, evaluation and resuming."""
