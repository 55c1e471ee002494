"""`run` and `delegate`: run agents in a git working tree, on the tiers that the policy assigns."""
