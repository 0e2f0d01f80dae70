"""What keeps a run valid: checked arguments, finite data, rollback and its own random numbers."""
