about: |
  Noisy rewards make Q-learning overestimate the start's value, and it wanders in search of what is not there.
  Double Q underestimates it, and earns more.
common: env=noisy_grid explore.epsilon=1 explore.decay=visits explore.power=0.5 steps=10000 seeds=2000
jobs:
  Q-learning, 1/n: algo=q_learning lr=harmonic
  Double Q, 1/n: algo=double_q lr=harmonic
  Q-learning, 1/n^0.8: algo=q_learning lr=polynomial lr.power=0.8
  Double Q, 1/n^0.8: algo=double_q lr=polynomial lr.power=0.8
metric: reward_per_step
panels:
  - {kind: curves, metric: reward_per_step, optimum: 0.2, axes: {title: Reward, ylim: [-1.7, 0.3]}}
  - {kind: curves, metric: start_value, axes: {title: Estimate}}
