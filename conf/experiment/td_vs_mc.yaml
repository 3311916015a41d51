about: |
  TD(0) ends with less error than Monte Carlo at any of these step sizes. With a larger step size its error falls
  sooner, and levels off higher.
common: env=random_walk q_init=0.5 episodes=100 log_points=100 metrics=[v_error] seeds=100
jobs:
  TD: algo=td_eval lr.alpha=[0.05,0.1,0.15]
  MC: algo=mc_eval algo.visit=every algo.starts=env lr=constant lr.alpha=[0.01,0.02,0.03,0.04]
metric: v_error
panels:
  - {kind: curves, metric: v_error, axes: {title: The 5-state random walk, ylim: [0, 0.25]}}
