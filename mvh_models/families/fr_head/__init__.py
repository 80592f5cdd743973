"""FR-Head: CTR-GCN, trained to tell similar actions apart."""
