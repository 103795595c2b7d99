site_name: asyncexec
use_directory_urls: false # so that the site can be read from its folder
exclude_docs: |
  /hooks.py
  __pycache__/
hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Overview: index.md
  - Learning:
      - Tutorial: tutorial.md
      - Faster functions: jit.md
      - Running inside a service: service.md
      - Recipes: recipes.md
      - Examples: examples.md
  - Handles and devices:
      - Working with handles: guide.md
      - Moving from NumPy: numpy.md
      - Variables and checkpoints: variables.md
      - Graphs: graphs.md
      - Placement: placement.md
      - Devices: devices.md
      - Array API: array-api.md
  - Operating:
      - Profiles: profiles.md
      - Processes: processes.md
      - Performance: performance.md
  - Looking up:
      - Public names: api.md
      - Reference: reference.md
      - Glossary: glossary.md
      - Changelog: changelog.md
  - Developing:
      - Architecture: architecture.md
      - Contributing: CONTRIBUTING.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # it reads the source, so the site needs no build of the package
            docstring_options: { warn_missing_types: false, returns_multiple_items: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
