name: gym
id: Acrobot-v1
