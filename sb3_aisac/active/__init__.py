"""SAC, TD3 and TQC, collecting with the active behavior policy."""
