"""The replay buffer, and the density columns beside it."""
