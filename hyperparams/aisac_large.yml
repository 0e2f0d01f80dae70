# For runs of a million steps or more on hard tasks. It has wider networks than the defaults, and slower updates.
# It was chosen on one seed of Ant-v5.

default:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  learning_rate: lin_0.0003  # falls to 0 at the end of the run
  tau: 0.02
  policy_kwargs: "dict(net_arch=[256, 256], optimizer_class=th.optim.AdamW, optimizer_kwargs=dict(weight_decay=0.03))"
