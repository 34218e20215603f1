site_name: qiskit-wsbd
theme:
  name: readthedocs
nav:
  - index.md
  - Tutorials:
      - Notebooks: tutorials.md
  - How-to guides:
      - settings.md
      - simulator.md
      - devices.md
      - wide.md
      - problems.md
      - sklearn.md
      - torch.md
      - checkpoints.md
      - layerwise.md
      - diagnostics.md
  - Explanation:
      - algorithms.md
      - benchmarks.md
      - architecture.md
  - Reference:
      - hosts.md
      - api.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
