"""Q-learning from pixels: a DRQN or a DQN, either of which can learn to detect enemies."""
