site_name: Graph attention for Keras 3
site_description: GAT, GATv2 and related graph networks as Keras 3 layers, with fused kernels
strict: true
use_directory_urls: false  # so that the built site also opens from disk
exclude_docs: "*.py"
hooks: [docs/site_hooks.py]
watch: [README.md, gat]
extra_css: [wide.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site fetches nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    primary: blue grey
    accent: blue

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
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false, returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            line_length: 100
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Home:
      - index.md
      - installing.md
      - CHANGELOG.md
  - Tutorials:
      - Your first model: tutorials/first_model.md
      - Your own tables: tutorials/own_tables.md
      - From DataFrames to a service: tutorials/service.md
      - Our layer in your model: tutorials/keras_model.md
      - Forecasting: tutorials/forecasting.md
      - Molecules: tutorials/molecules.md
      - Missing links: tutorials/links.md
      - What happens next: tutorials/events.md
      - From PyG, DGL or Spektral: tutorials/other_libraries.md
  - How-to guides:
      - choosing.md
      - From tables:
          - own-graph.md
          - predictor.md
          - splits.md
          - defending.md
          - links.md
          - events.md
          - molecules.md
      - From Python:
          - models.md
          - keras.md
          - own-layer.md
          - signals.md
          - gates.md
          - pytorch.md
          - node-types.md
      - scale.md
      - gpu.md
      - troubleshooting.md
      - contributing.md
  - Explanation:
      - concepts.md
      - The methods:
          - layer.md
          - relational.md
          - ciga.md
          - oversquashing.md
          - geometry.md
      - kernels.md
      - architecture.md
  - Reference:
      - scripts.md
      - tables.md
      - results.md
      - speed.md
      - verified.md
      - The Python API:
          - Overview: api.md
          - reference/predictor.md
          - reference/graphs.md
          - reference/layers.md
          - reference/ops.md
          - reference/models.md
          - reference/batching.md
          - reference/datasets.md
          - reference/interop.md
          - reference/encodings.md
          - reference/training.md
          - reference/analysis.md
          - reference/plots.md
