"""Running the programs of trainers and parameter servers."""
