about: |
  First- and every-visit averages both come to the policy's value. A state's last visit is the one after
  which the episode never came back, so last-visit averages are too hopeful wherever episodes can return.
common: algo=mc_eval steps=200000 seeds=64
jobs:
  first visit, grid: env=gridworld algo.visit=first
  every visit, grid: env=gridworld algo.visit=every
  last visit, grid: env=gridworld algo.visit=last
  first visit, airline: env=airline algo.policy=optimal algo.visit=first
  every visit, airline: env=airline algo.policy=optimal algo.visit=every
  last visit, airline: env=airline algo.policy=optimal algo.visit=last
panels:
  - {kind: values, jobs: grid, axes: {title: "The 3x3 gridworld, under the random policy"}}
  - {kind: values, jobs: airline, axes: {title: "The airline, under its best policy"}}
