"""Arnold (Lample and Chaplot, 2017): a DRQN with game features, and a DQN that navigates."""
