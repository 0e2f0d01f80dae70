# AISAC for rl-zoo3. An entry uses the constructor's defaults, apart from what it lists.
# Only HalfCheetah's and Ant's were tuned for their tasks, on v5.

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

Hopper-v5: &mujoco
  <<: *default
Walker2d-v5: *mujoco
HalfCheetah-v5: &halfcheetah
  <<: *mujoco
  n_steps: 1  # with 3, many seeds end upside down
Ant-v5: &ant
  <<: *mujoco
  mean_penalty: 0.25  # without it, the agent learns to end the episode
  n_steps: 1
  learning_rate: 0.0007
  tau: 0.005
Humanoid-v5: &humanoid
  <<: *mujoco
  n_timesteps: 2_000_000
HumanoidStandup-v5: &humanoidstandup
  <<: *mujoco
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
Pusher-v5: &pusher
  <<: *default
  n_timesteps: 100_000
Swimmer-v5: &swimmer
  <<: *mujoco
  gamma: 0.999  # a stroke pays off slowly

HalfCheetah-v4: *halfcheetah
Hopper-v4: *mujoco
Walker2d-v4: *mujoco
Ant-v4: *ant
Humanoid-v4: *humanoid
HumanoidStandup-v4: *humanoidstandup
InvertedPendulum-v4: *invertedpendulum
InvertedDoublePendulum-v4: *inverteddoublependulum
Reacher-v4: *reacher
Pusher-v4: *pusher
Swimmer-v4: *swimmer
