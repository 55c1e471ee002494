"""Check the changes of an agent or a command against the policy, and revert the violations."""
