"""The hook: parse a client's request, run the check for its event, and return a decision."""
