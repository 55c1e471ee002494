- id: maestro-check
  name: maestro check
  description: Fail if the agent policy is unsound or the generated files have drifted from it.
  entry: maestro check
  language: python
  pass_filenames: false
  always_run: true

- id: maestro-regen
  name: maestro regen
  description: Bring the generated files up to date with the agent policy.
  entry: maestro regen
  language: python
  pass_filenames: false
  always_run: true
