"""Route and run the stages of one ticket: setup, agents, tests and the merge."""
