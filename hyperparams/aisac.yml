# AISAC for rl-zoo3. An entry uses the constructor's defaults, apart from what it lists.

default: &default
  policy: MlpPolicy
  n_timesteps: 1_000_000

Pendulum-v1:
  <<: *default
  n_timesteps: 20_000

CartPole-v1:
  <<: *default
  n_timesteps: 50_000

FrozenLake-v1:
  <<: *default
  n_timesteps: 30_000
  learning_rate: 0.01
  policy_kwargs: "dict(net_arch=[])"  # a table of logits and a table of Q-values

Humanoid-v5: &humanoid
  <<: *default
  n_timesteps: 2_000_000
HumanoidStandup-v5: &humanoidstandup
  <<: *default
  n_timesteps: 2_000_000
InvertedPendulum-v5: &invertedpendulum
  <<: *default
  n_timesteps: 20_000
InvertedDoublePendulum-v5: &inverteddoublependulum
  <<: *default
  n_timesteps: 100_000
Reacher-v5: &reacher
  <<: *default
  n_timesteps: 100_000
Pusher-v5:
  <<: *default
  n_timesteps: 100_000
Swimmer-v5: &swimmer
  <<: *default
  gamma: 0.999  # a stroke pays off slowly

Humanoid-v4: *humanoid
HumanoidStandup-v4: *humanoidstandup
InvertedPendulum-v4: *invertedpendulum
InvertedDoublePendulum-v4: *inverteddoublependulum
Reacher-v4: *reacher
Swimmer-v4: *swimmer
