"""Run work on a client: tickets, delegated jobs and the loop."""
