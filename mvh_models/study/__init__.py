"""The paper's tables as series of runs."""
