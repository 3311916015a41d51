about: |
  A shortcut opens after 3,000 steps. Dyna-Q's model says that it is shut, so it keeps to the long way. Dyna-Q+ plans
  with a bonus for what it has long left untried, and finds it.
common: >-
  env=shortcut_maze algo=dyna_q algo.planning_steps=50 explore.epsilon=0.1 lr.alpha=1
  steps=6000 log_points=120 seeds=30
jobs:
  Dyna-Q: algo.kappa=0
  Dyna-Q+: algo.kappa=0.001
derived:
  cumulative_reward: {kind: total, of: reward_per_step}
metric: cumulative_reward
panels:
  - {kind: curves, metric: cumulative_reward, axes: {title: The shortcut maze}}
