"""The maths of the method, as pure functions on tensors. Nothing here imports Stable-Baselines3."""
