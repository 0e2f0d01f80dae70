"""Parts that AISAC and the active variants of SAC, TD3 and TQC share."""
