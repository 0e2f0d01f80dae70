"""What the actors and the critics are made of, and how their weights are stepped."""
