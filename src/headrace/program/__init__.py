"""Programs as data, and the file formats that hold them and their parameters."""
