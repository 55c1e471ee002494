"""Select tickets, claim them, and run them singly or in parallel."""
