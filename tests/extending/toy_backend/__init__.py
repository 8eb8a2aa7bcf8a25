"""All that a new back end needs. The test puts this folder in `headrace/backends/`."""

TITLE = "Toy"
