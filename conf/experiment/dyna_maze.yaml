about: |
  Every first episode is a random walk. Without planning, each later one extends the known route by about a step.
  With 50 planning steps, the third episode is already nearly as short as exploration allows.
common: env=dyna_maze algo=dyna_q explore.epsilon=0.1 lr.alpha=0.1 episodes=50 seeds=30
jobs:
  0 planning steps: algo.planning_steps=0
  5 planning steps: algo.planning_steps=5
  50 planning steps: algo.planning_steps=50
metric: episode_length
panels:
  - {kind: curves, metric: episode_length, optimum: 14, axes: {title: The Dyna maze, xlim: [2, 50], ylim: [0, 850]}}
