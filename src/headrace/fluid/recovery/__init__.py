"""Checkpoints of Fluid's training: for scripts that ask for them, and for those that do not."""
