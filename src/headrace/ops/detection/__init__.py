"""One-stage detection, and the geometry and suppression that two-stage detection shares with it."""

from headrace.ops.detection import coding, matching, nms, nms_variants, precision, priors, yolo
