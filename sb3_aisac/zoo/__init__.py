"""The rl-zoo3 plugin. The zoo is imported inside functions, because importing it calls back into this package."""
