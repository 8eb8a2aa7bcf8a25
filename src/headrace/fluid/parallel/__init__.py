"""Data parallelism: each place computes gradients for its part of a batch, and their sum makes one update."""
