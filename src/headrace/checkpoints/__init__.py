"""Checkpoints of a whole job: their files, and how its processes agree on them. Front ends say what they hold."""
