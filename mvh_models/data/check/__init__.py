"""Finding faults in captures before they cost a training run."""
