"""A model as native code for a processor."""
