# Algorithm 1 as in the paper's experiments: 2500 iterations of 2000 steps, an actor that learns from
# the collected actions only, and no entropy bonus. The paper gives no other setting; the rest is untuned.
#
# Add `-params behavior:"'target'"` for its on-policy baseline, `critic_data:"'latest'"` for its
# on-policy critic, and `advantage:"'q'"` for line 12 with no baseline.

default: &paper
  policy: MlpPolicy
  n_timesteps: 5_000_000
  n_envs: 8
  train_freq: 250  # in each env
  n_action_samples: 0
  ent_coef: 0.0
  learning_starts: 0
  # An iteration has 100 critic updates and 20 actor updates. Each of those takes the next 100 transitions.
  gradient_steps: 100
  policy_delay: 5
  learning_rate: 0.0015
  tau: 0.2  # a slower target holds learning back, whatever the actor's draws
  actor_learning_rate: 0.0003
  actor_tau: 1
  behavior_objective: parameter
  policy_kwargs: "dict(net_arch=[64, 64], n_bins=0)"  # line 11 is a squared error

InvertedPendulum-v5: *paper
InvertedPendulum-v4: *paper
HalfCheetah-v5: *paper
HalfCheetah-v4: *paper
