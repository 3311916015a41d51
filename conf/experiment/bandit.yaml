about: |
  The greedy method settles on the first arm that looks good, which is the best one in about a third of the runs.
  An epsilon of 0.1 finds the best arm soonest, but can never pull it more than 91% of the time.
common: env=bandit lr=harmonic episodes=1000 seeds=2000 metrics=[optimal_actions] log_points=100 checkpoint_every=null
jobs:
  ε-greedy: explore.epsilon=[0,0.01,0.1]
panels:
  - {kind: curves, metric: online_return, axes: {title: The 10-armed testbed, xlabel: steps, ylabel: average reward}}
  - kind: curves
    metric: optimal_actions
    scale: 100
    axes: {xlabel: steps, ylabel: "% optimal action", ylim: [0, 100]}
