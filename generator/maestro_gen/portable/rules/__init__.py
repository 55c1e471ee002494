"""Whether the policy allows a write or a command. The guard, the runner and the audit all call these functions."""
