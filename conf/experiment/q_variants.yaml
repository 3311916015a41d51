about: |
  After tuning, Q-learning, Maxmin Q and Weighted Double Q are too close to tell apart. Double Q is a little behind.
  Speedy Q is far behind: it is made for falling step sizes and evenly updated pairs, and here it has neither.
common: >-
  env=garnet env.noise=1 explore.epsilon=0.1 lr=constant lr.alpha=[0.05,0.1,0.2,0.3,0.5]
  steps=100000 seeds=100 log_points=1
jobs:
  Q-learning: algo=q_learning
  Double Q: algo=double_q
  Maxmin Q: algo=maxmin_q
  Weighted Double Q: algo=weighted_double_q
  Speedy Q: algo=speedy_q
metric: value_gap
panels:
  - {kind: sensitivity, metric: value_gap, key: lr.alpha, axes: {title: 100 Garnets, ylim: [0, 3]}}
  - {kind: winners, metric: value_gap, axes: {title: "Chosen on half, scored on the rest", xlim: [0, null]}}
