# For the active variants and their parents alike. Small and quick, and tuned for none of them.
default:
  policy: MlpPolicy
  learning_rate: 0.001
  learning_starts: 500
  batch_size: 128
  tau: 0.02
  policy_kwargs: "dict(net_arch=[64, 64])"
