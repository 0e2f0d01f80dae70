class DivergenceError(ValueError):
    """Training made the model non-finite. It is a ``ValueError`` so that rl-zoo3 prunes the trial."""
