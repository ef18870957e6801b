site_name: ct_brian
site_description: A continuous-time neural simulator on Brian2, with causality traces and a compiled engine
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Home: index.md
  - tutorial.md
  - Manual:
      - language.md
      - numerics.md
      - models.md
      - experiments.md
      - files.md
      - stdp.md
      - recordings.md
      - discrete.md
      - recurrent.md
      - acting.md
      - sweeps.md
      - engine.md
      - gpu.md
      - performance.md
  - Findings:
      - Overview: findings/index.md
      - findings/traces.md
      - findings/corridor.md
      - findings/stdp.md
      - findings/direction.md
      - findings/recurrent.md
      - findings/acting.md
  - Reference:
      - api.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      noclasses: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
