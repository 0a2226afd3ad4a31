"""Why a run went wrong: findings, their evidence and remedies, baselines and leakage."""
