site_name: AutoFlow
site_description: Tabular AutoML whose search you can read, edit and draw
strict: true
# Plain .html paths, so that the pages also open straight from disk.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: /source/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
watch: [README.md, CHANGELOG.md, autoflow]

theme:
  name: material
  # The theme would otherwise fetch its fonts from Google.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [docs/site_plugins.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site_plugins.py]
            docstring_style: numpy
            # The docstrings give the types in words.
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - AutoFlow: index.md
      - first-model.md
      - credit.md
      - glossary.md
  - Kinds of problem:
      - recipes.md
      - text.md
      - related.md
      - forecasting.md
      - targets.md
  - Using a model:
      - validation.md
      - trust.md
      - report.md
      - serving.md
      - command-line.md
  - The search:
      - feature-groups.md
      - hdl.md
      - own-steps.md
      - generated-features.md
      - search.md
      - long-runs.md
  - API reference:
      - api/estimators.md
      - api/forecaster.md
      - api/tables.md
      - api/workflows.md
      - api/warnings.md
  - Reference:
      - components.md
      - figures.md
      - limits.md
      - format.md
      - format-reference.md
      - changelog.md
  - For contributors:
      - architecture.md
