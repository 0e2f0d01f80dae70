# The zoo's settings for SAC on MuJoCo tasks.
default:
  policy: MlpPolicy
  learning_starts: 10000
