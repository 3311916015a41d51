about: |
  UCB tries each arm once, pulls the one that paid most on step 11, and then goes back to exploring, which leaves a
  spike. It soon passes the epsilon-greedy method, since it spends little on arms that are plainly worse.
common: env=bandit lr=harmonic episodes=1000 seeds=2000 log_points=1 checkpoint_every=null
jobs:
  UCB, c=2: explore=ucb explore.c=2
  ε-greedy, ε=0.1: explore.epsilon=0.1
panels:
  - kind: curves
    metric: online_return
    axes: {title: The 10-armed testbed, xlabel: steps, ylabel: average reward, xlim: [-20, 1000]}
