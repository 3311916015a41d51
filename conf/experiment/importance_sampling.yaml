about: |
  Both estimates come to the exact value, -0.2772, from episodes of random play. Ordinary sampling has no bias, but
  its variance gives it far more error at first.
common: >-
  env=blackjack_hand algo=mc_off_policy algo.policy=rltorch.envs.tasks.blackjack_hand:stick_from_20
  log_points=100 metrics=[start_value] seeds=100
jobs:
  ordinary: algo.sampling=ordinary episodes=10000
  weighted: algo.sampling=weighted episodes=10000
  # The same runs again, with a point for each early episode.
  ordinary, first 100 episodes: algo.sampling=ordinary episodes=100
  weighted, first 100 episodes: algo.sampling=weighted episodes=100
derived:
  squared_error: {kind: squared_error, of: start_value}
metric: -squared_error
panels:
  - {kind: spliced, metric: squared_error, axes: {title: A soft 13 against a 2, xscale: log, ylim: [0, 5]}}
