about: |
  A lambda between 0 and 1 is best. Accumulating traces become unstable beyond their best step size, and some settings
  diverge. True online traces reach a slightly lower error, and stay stable.
common: >-
  env=random_walk env.size=19 env.left_reward=-1 algo=td_lambda episodes=10 log_points=10 metrics=[v_error] seeds=100
  algo.lam=[0,0.4,0.8,0.9,0.95,0.975,0.99,1]
  lr.alpha=[0.005,0.01,0.02,0.04,0.07,0.1,0.15,0.2,0.25,0.3,0.35,0.4,0.5,0.6,0.7,0.8,0.9,1]
jobs:
  accumulating: algo.traces=accumulating
  true online: algo.traces=true_online
derived:
  mean_error: {kind: mean, of: v_error}
metric: -mean_error
figure: {size: [5.5, 4.2]}
panels:
  - kind: valleys
    jobs: accumulating
    rename: {accumulating algo.lam: λ}
    metric: mean_error
    key: lr.alpha
    axes: {title: TD(λ) on 19 states, ylabel: RMS error over 10 episodes, xscale: linear, ylim: [0.24, 0.55]}
  - kind: valleys
    jobs: true online
    rename: {true online algo.lam: λ}
    metric: mean_error
    key: lr.alpha
    axes: {title: True online TD(λ), ylabel: RMS error over 10 episodes, xscale: linear, ylim: [0.24, 0.55]}
