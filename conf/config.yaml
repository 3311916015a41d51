# Every key, with its default. A list, as in lr.alpha=[0.1,0.5], makes a grid of any key marked *.

defaults:
  - _self_
  - explore: epsilon_greedy
  - lr: null
  - env: taxi
  - algo: q_learning
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

gamma: null             # * discount: 0.99, unless the environment has its own
q_init: 0               # * the value that tables start with
q_spread: null          # * adds a uniform draw from -q_spread to q_spread to each cell
init: null              # a run folder or a .npy file whose table replaces q_init
seeds: 64               # independent runs of each setting
seed: 0                 # run i draws from (seed, first_run + i)
first_run: 0
num_envs: 1             # copies of the environment that feed each run's table
steps: null             # transitions a run: 1e6, and at least 5,000 a copy; fewer if stepped live
episodes: null          # a budget in episodes instead

env:
  time_limit: null      # steps an episode may last; the environment's own
  id: null              # gym: an id, module:Name-v0 or module:Class
  kwargs: {}            # gym: +env.kwargs.NAME=VALUE
  options: {}           # gym: +env.options.NAME=VALUE, for reset
  model: auto           # gym: table or live forces how it is stepped
  action_mask: false    # gym: take only the actions that info["action_mask"] allows
  bins: null            # gym: bins for each float in an observation; a number or a list
  low: null             # gym: where those bins begin and end; the space's bounds
  high: null
  action_bins: null     # gym: evenly spaced choices for each float in an action

explore:
  epsilon: 0.1          # * epsilon_greedy
  temperature: 1        # * boltzmann
  c: 2                  # * ucb: the weight of the bonus
  decay: none           # none, linear, exponential, inverse_time or visits
  final: 0              # * linear, exponential: where it ends
  until: null           # linear: when it ends; 80% of the budget
  rate: 0.995           # * exponential: the factor for each episode
  power: 0.5            # * visits: divide by n(s)^power

lr:
  name: null            # the algorithm's own: constant, or harmonic for Monte Carlo
  alpha: null           # * constant: 0.1, unless the algorithm has its own
  power: 0.8            # * polynomial: 1/n^power
  a: 100                # * inverse_time: a/(t+b)
  b: 1000               # *

metrics: null           # more curves: regret, optimal_actions, or module.function
metric: null            # the one that ranks settings; greedy_return, where there is one
horizon: null           # steps over which a return is graded, without a time limit; 1000 or more
eval_episodes: null     # greedy episodes that grade a run without a model: 10 live, 100 as tensors
log_points: 50          # points on each curve
device: auto            # or any torch device
backend: auto           # fused or eager
threads: null           # PyTorch's default: the cores at hand
label: null             # a name for tables and figures; the algorithm's
out: null               # the run folder; a new one in runs/
checkpoint_every: 30    # seconds; null keeps no checkpoint
resume: null            # a run folder to continue or extend
repeat: null            # a run folder whose config.yaml replaces these defaults

hydra:                  # rltorch makes the run folder itself
  output_subdir: null
  run:
    dir: .
  sweep:
    subdir: .
