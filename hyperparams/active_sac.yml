# ActiveSAC for rl-zoo3. No entry is tuned for active sampling: the warm-up, rates and
# networks are those that the zoo gives SAC on the v4 tasks and on Pendulum.

default: &default
  policy: MlpPolicy
  n_timesteps: 1_000_000

Pendulum-v1:
  <<: *default
  n_timesteps: 20_000
  learning_rate: 0.001

HalfCheetah-v5: &mujoco
  <<: *default
  learning_starts: 10_000
Hopper-v5: *mujoco
Walker2d-v5: *mujoco
Ant-v5: *mujoco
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
Pusher-v5:
  <<: *default
  n_timesteps: 100_000
Swimmer-v5: &swimmer
  <<: *mujoco
  gamma: 0.999  # a stroke pays off slowly

HalfCheetah-v4: *mujoco
Hopper-v4: *mujoco
Walker2d-v4: *mujoco
Ant-v4: *mujoco
Humanoid-v4: *humanoid
HumanoidStandup-v4: *humanoidstandup
InvertedPendulum-v4: *invertedpendulum
InvertedDoublePendulum-v4: *inverteddoublependulum
Reacher-v4: *reacher
Swimmer-v4: *swimmer
