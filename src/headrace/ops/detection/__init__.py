"""One-stage detection, and the geometry and suppression that two-stage detection shares with it."""
