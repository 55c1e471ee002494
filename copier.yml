# No tasks, migrations or extensions, so that nobody needs --trust. Copier never knows the generated files.
_min_copier_version: "9.19"
_subdirectory: templates/project

# The user's from the start. An update must neither touch these nor bring them back once deleted.
_skip_if_exists: &seeded_once
  - /maestro/config.json
  - /maestro/context.md
  - /maestro/rulings
  - /maestro/board

# A shipped file that is removed or renamed must be listed here under its old path, or users' edited copies go too.
_exclude:
  - __pycache__
  - .DS_Store
  - |-
    {% if _copier_operation == 'update' %}
    {{ seeded_once | default([]) | join('\n') }}
    {% for path in own_files | default([]) %}
    /{{ path }}
    {% endfor %}
    {% endif %}

_message_after_copy: Now run `maestro regen` to generate each client's files.
_message_after_update: Settle any conflict that `git status` shows, then run `maestro regen`.

project_name:
  type: str
  help: Project name
  default: "{{ _folder_name }}"

areas:
  type: str
  help: Areas of work, separated by commas
  default: backend,frontend,infra,docs

floors:
  type: str
  help: The weakest tier that may work in an area, as area=tier, separated by commas
  default: "{{ 'infra=opus' if 'infra' in areas.split(',') | map('trim') }}"
  validator: >-
    {% for floor in floors.split(',') | map('trim') | select %}
    {% set area, _, tier = floor.rpartition('=') %}
    {% if area | trim not in areas.split(',') | map('trim')
       or tier | trim | lower not in ['haiku', 'sonnet', 'opus', 'fable'] %}
    {{ floor }} must be one of the areas, =, and haiku, sonnet, opus or fable.
    {% endif %}
    {% endfor %}

# Not a question: this gives `_exclude` the list.
seeded_once:
  type: yaml
  default: *seeded_once
  when: false

# Those that are on unless config.json turns them off. A test holds this to the clients' specs.
usual_clients:
  type: str
  default: claude,codex
  when: false

clients:
  type: str
  help: Clients, separated by commas
  default: "{{ usual_clients }}"
