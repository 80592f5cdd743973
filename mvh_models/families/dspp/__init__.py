"""DSPP: priors on the shapes and poses of bodies."""
