"""What a compiled step needs while it runs: scopes, plans, devices and the code cache."""
