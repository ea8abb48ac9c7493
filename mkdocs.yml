site_name: nbboruta
site_dir: build/site
use_directory_urls: false  # so that the pages also open from the file system
theme:
  name: readthedocs
extra_css:
  - site.css
hooks:
  - docs/mkdocs_hooks.py
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Overview: README.md
  - tutorials.md
  - User guide:
      - api.md
      - data.md
      - fast-rule.md
      - compact.md
      - evaluation.md
      - leaks.md
      - dependent-rows.md
      - derived-features.md
      - targets.md
      - questions.md
      - methods.md
      - models.md
      - stability.md
      - deploying.md
      - large-tables.md
      - clusters.md
      - magic.md
      - panel.md
      - migrating.md
  - Reference:
      - reference.md
      - options.md
      - result-tables.md
      - diagnostics.md
      - input-rules.md
      - method-details.md
      - saved-files.md
      - glossary.md
      - benchmarks.md
      - CHANGELOG.md
  - Development:
      - CONTRIBUTING.md
      - architecture.md
      - binder.md
