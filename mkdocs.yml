site_name: tuner
site_description: Improve an LLM system against your cases, and keep every change as a version.
use_directory_urls: false  # Links then work straight from the disk. Search needs a server.

theme:
  name: material
  font: false
  icon:
    logo: material/tune-variant
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.top
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light mode}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as on GitHub, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Introduction: index.md
  - Getting started:
      - Installation: install.md
      - Tutorial: tutorial.md
      - Starter projects: starters.md
      - Troubleshooting: troubleshooting.md
  - Guides:
      - Set up:
          - Import cases: cases.md
          - Import traces: traces.md
          - Grade replies: graders.md
          - Connect a model: models.md
          - Set a budget: money.md
      - Bring your system:
          - An existing application: own-app.md
          - A Python function: optimize.md
          - An agent with tools: agents.md
          - A coding agent: coding-agents.md
          - Code and environments: code-cases.md
      - Tune:
          - Rewrite prompts: prose.md
          - Fine-tune a model: weights.md
          - Train a classifier: encoders.md
          - Cut cost or latency: cost.md
          - Run unattended: unattended.md
          - Run on a cluster: cluster.md
      - Check the result:
          - Read the report: report.md
          - Review replies: review.md
          - Audit a gain: audit.md
          - Run experiments: experiments.md
      - Ship:
          - Use a tuned version: using.md
          - Compare and gate in CI: ci.md
      - Extend tuner: extending.md
  - Concepts:
      - How tuning works: tuning.md
      - Statistics: statistics.md
      - Versions: versions.md
      - Privacy and trust: privacy.md
  - Reference:
      - Commands: commands.md
      - Settings: settings.md
      - Python API: api.md
      - Benchmarks: benchmarks.md
      - Glossary: glossary.md
