"""All that imitates the world old scripts were written for. Nothing here acts before `activation.activate`."""
