about: |
  An n between TD(0) and Monte Carlo is best. The longer the return, the more it varies, and the smaller the step size
  that suits it.
common: >-
  env=random_walk env.size=19 env.left_reward=-1 algo=td_eval episodes=10 log_points=10 metrics=[v_error] seeds=100
  lr.alpha=[0.005,0.01,0.02,0.04,0.07,0.1,0.15,0.2,0.25,0.3,0.35,0.4,0.5,0.6,0.7,0.8,0.9,1]
jobs:
  n=1: algo.n=1
  n=2: algo.n=2
  n=4: algo.n=4
  n=8: algo.n=8
  n=16: algo.n=16
  n=32: algo.n=32
  n=64: algo.n=64
  n=128: algo.n=128
  n=256: algo.n=256
  n=512: algo.n=512
derived:
  mean_error: {kind: mean, of: v_error}
metric: -mean_error
figure: {size: [5.5, 4.2]}
panels:
  - kind: valleys
    metric: mean_error
    key: lr.alpha
    rename: {n=256: "", n=512: "n=256, 512"}  # the two nearly coincide
    axes: {title: n-step TD on 19 states, ylabel: RMS error over 10 episodes, xscale: linear, ylim: [0.24, 0.55]}
