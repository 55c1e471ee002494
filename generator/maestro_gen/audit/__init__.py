"""Report what ran on which tier, what it cost, and which agents violated the policy."""
