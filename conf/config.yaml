# Every key, with its default. A list, as in lr.alpha=[0.1,0.5], makes a grid of any key marked *.

defaults:
  - _self_
  - explore: epsilon_greedy
  - lr: constant
  - env: taxi
  - algo: q_learning
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

gamma: 0.99             # * discount; the episodic textbook environments set their own
q_init: 0               # * the value that tables start with
seeds: 64               # independent runs of each setting
seed: 0                 # run i draws from (seed, first_run + i)
first_run: 0
num_envs: 1             # copies of the environment that feed each run's table
steps: null             # transitions a run: 1e6, and at least 5,000 a copy; fewer if stepped live
episodes: null          # a budget in episodes instead

algo:
  visit: first          # Monte Carlo: first, every or last
  starts: auto          # Monte Carlo: all (every state), env, or auto (all, where there is a model)
  max_length: 100       # Monte Carlo: steps after which an episode is cut; mc_gpi 25, mc_eval 1000 or more
  policy: random        # mc_eval: random, optimal, or the folder of an earlier run
  round_steps: null     # mc_gpi: steps a round; 0.5% of the budget
  bootstrap: null       # custom: module.function
  params: {}            # * custom: +algo.params.NAME=NUMBER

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
  map: [..G, ..., S..]  # gridworld: rows, or a text file
  blocked: illegal      # gridworld: a move into a wall is illegal, or you stay
  path: null            # file: a CSV of state, action, next_state, probability, reward, terminal
  start: null           # file: a state or a list of them; the first in the file

explore:
  epsilon: 0.1          # * epsilon_greedy
  temperature: 1        # * boltzmann
  decay: none           # none, linear, inverse_time or visits
  final: 0              # * linear: where it ends
  until: null           # linear: when it ends; 80% of the budget
  power: 0.5            # * visits: divide by n(s)^power

lr:
  alpha: 0.1            # * constant
  power: 0.8            # * polynomial: 1/n^power

horizon: null           # steps over which a return is graded, without a time limit; 1000 or more
eval_episodes: 10       # greedy episodes that grade a run, when stepped live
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
