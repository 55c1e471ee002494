# Overrides the user's settings in a job. The default mode, smart, lets a model approve a dangerous command.
approvals:
  mode: manual
  timeout: 1 # seconds; nobody can answer the prompt
