"""From symbolic graphs to Programs and primitives."""
