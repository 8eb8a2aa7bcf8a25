"""Back ends print kernels for a device, and load and run the result."""
