"""What the fleets for a ring and for parameter servers share."""
