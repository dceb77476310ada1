site_name: sparkimb
# The site also works from the file system.
use_directory_urls: false
hooks:
  - scripts/mkdocs_hooks.py

# The built-in theme is released with MkDocs itself.
theme:
  name: mkdocs
  navigation_depth: 3
  color_mode: auto
  hljs_languages: [python-repl]

markdown_extensions:
  - toc:
      permalink: true

# With --strict, a warning fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - tutorial.md
  - Guides:
      - samplers.md
      - resampling.md
      - splits-and-weights.md
      - pipelines.md
      - probabilities.md
      - metrics.md
      - compare.md
      - ensembles.md
      - outliers.md
      - neighbors.md
      - plots.md
      - pitfalls.md
      - from-imbalanced-learn.md
  - Running jobs:
      - cli.md
      - formats.md
      - tables.md
      - connectors.md
      - deployment.md
      - storage.md
  - Reference:
      - api.md
      - performance.md
      - benchmarks/README.md
      - architecture.md
      - CHANGELOG.md
