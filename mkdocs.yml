site_name: survroc
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: false
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
markdown_extensions: [pymdownx.superfences, pymdownx.highlight]
nav:
  - index.md
  - Guide:
      - tutorial.md
      - measures.md
      - diagnostics.md
      - validation.md
      - scan.md
      - report.md
  - Worked examples:
      - examples/external-validation.md
      - examples/updating.md
      - examples/added-value.md
      - examples/competing-risks.md
      - examples/incident.md
      - examples/dynamic-prediction.md
      - examples/multi-centre.md
      - examples/gene-expression.md
  - Reference:
      - methods.md
      - glossary.md
      - api.md
      - cli.md
      - files.md
      - migrating.md
      - limits.md
  - Evidence:
      - default.md
      - validity.md
      - benchmark.md
  - architecture.md
