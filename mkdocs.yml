site_name: abc_lab
site_dir: site
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [.ci/api_page.py]
            docstring_options: {warn_missing_types: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
            heading_level: 3
            separate_signature: true
            filters: ["!^_"]
nav:
  - Home: index.md
  - tutorial.md
  - recipes.md
  - Running:
      - Benchmarks: benchmarks.md
      - Templates: templates.md
      - Answers: answers.md
      - Measuring: measuring.md
      - Clusters: cluster.md
      - Overnight: overnight.md
      - Races: races.md
      - Bisection: bisection.md
      - Selection: selection.md
      - JupyterLab: jupyterlab.md
  - Results:
      - Exploring: exploring.md
      - Tables: tables.md
      - Plots: plots.md
      - Statistics: statistics.md
      - Optimisation: optimisation.md
      - Paper: paper.md
      - Records: records.md
      - Artifacts: artifact.md
      - Importing: importing.md
      - Migration: migration.md
  - Reference:
      - API: api.md
      - Methods: methods.md
      - The folder: folder.md
      - Performance: performance.md
      - Development: development.md
