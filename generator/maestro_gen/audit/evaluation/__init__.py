"""Build agents from usage logs, price their requests, and check them against the policy."""
