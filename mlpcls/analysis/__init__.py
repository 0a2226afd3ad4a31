"""What can be said about a trained model: findings, leaks, baselines and looks inside the network."""
