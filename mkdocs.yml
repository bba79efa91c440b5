# The manual's site, which Zensical builds.
site_name: keepwarm
site_description: Compile once, compute once, never stale.
# `make docs` copies the pages here as they lie in the repository, so links work in both places.
docs_dir: build/pages
site_dir: build/site

theme:
  font: false
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            docstring_section_style: list
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Overview: README.md
  - Getting started: docs/start.md
  - The model:
      - docs/model.md
      - docs/invalidation.md
      - docs/reads.md
  - Tasks:
      - docs/memoize.md
      - docs/numba.md
      - docs/jax.md
      - docs/sharing.md
      - docs/shipping.md
      - docs/troubleshooting.md
      - docs/migration.md
  - Compilers and tools:
      - Cython: docs/cython.md
      - Kernels: docs/kernel.md
      - fuse and blitz: docs/fuse.md
      - Syntax trees: docs/syntax.md
      - SQL: docs/sql.md
  - Look up:
      - Python API: docs/reference.md
      - docs/commands.md
      - docs/settings.md
      - docs/store.md
      - docs/benchmarks.md
      - CHANGELOG.md
  - Development:
      - CONTRIBUTING.md
      - docs/architecture.md
