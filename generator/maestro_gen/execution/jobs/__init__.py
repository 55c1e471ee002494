"""Run one job as one new client process, and store its record and its report."""
