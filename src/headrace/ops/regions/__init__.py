"""Two-stage detection: proposing regions of interest, choosing targets for them, and pooling features inside them."""

from headrace.ops.regions import (
    anchor_targets,
    anchors,
    final_boxes,
    focal_loss,
    mask_targets,
    pooling,
    proposal_targets,
    proposals,
    pyramids,
    warping,
)
