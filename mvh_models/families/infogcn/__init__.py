"""InfoGCN: actions in skeletons, with attention and an information bottleneck."""
