"""Operators that run blocks, and the tensor arrays and rank tables that go with them."""
