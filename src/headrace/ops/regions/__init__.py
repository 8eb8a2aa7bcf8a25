"""Two-stage detection: proposing regions of interest, choosing targets for them, and pooling features inside them."""
