"""CTR-GCN: actions in skeletons, with a graph for each clip and channel."""
