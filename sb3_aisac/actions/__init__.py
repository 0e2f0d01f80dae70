"""One file per kind of action space: its actor, its draws and scores, and its mapping to the env."""
