about: |
  Expected SARSA is best at every step size. The cliff is deterministic, so it loses nothing at a step size of 1,
  where the noise of SARSA's sampled action ruins SARSA's long-run return.
common: >-
  env=cliff_walking explore.epsilon=0.1 lr.alpha=[0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1]
  log_points=1 checkpoint_every=null
jobs:
  Q-learning, asymptotic: algo=q_learning seeds=10 episodes=100000
  SARSA, asymptotic: algo=sarsa seeds=10 episodes=100000
  Expected SARSA, asymptotic: algo=expected_sarsa seeds=10 episodes=100000
  Q-learning, interim: algo=q_learning seeds=50000 episodes=100
  SARSA, interim: algo=sarsa seeds=50000 episodes=100
  Expected SARSA, interim: algo=expected_sarsa seeds=50000 episodes=100
figure: {size: [5.5, 4]}
panels:
  - {kind: sensitivity, metric: online_return, key: lr.alpha, axes: {title: Cliff walking, ylim: [-160, 0]}}
