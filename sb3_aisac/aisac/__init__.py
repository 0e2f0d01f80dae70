"""The AISAC algorithm and its networks."""
