# `make docs` builds the manual with this. Neither the build nor the site uses the network.
site_name: Lexel
site_description: An exact and very fast tokenizer for language models
site_dir: build/site
use_directory_urls: false  # so that the pages also open from disk
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

hooks: [scripts/manual_site.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [scripts/manual_site.py]
            allow_inspection: false
            docstring_style: null
            filters: public
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            line_length: 80

nav:
  - Home: index.md
  - Get started:
      - installing.md
      - first-steps.md
  - Tokenize text:
      - Python: python.md
      - Command line: cli.md
  - Load a tokenizer:
      - vocabularies.md
      - gguf.md
      - Other formats: other-formats.md
      - tokenizer-bin.md
  - Speed up existing code:
      - Switching: switching.md
      - Stand-alone class: stand-alone.md
  - Talk to a model:
      - Chat: chat.md
      - Replies: replies.md
      - Assistant: assistant.md
      - Server: server.md
  - Prepare training data:
      - Fine-tuning: fine-tuning.md
      - Pre-training: pre-training.md
      - Shards: shards.md
      - Input files: input-files.md
      - Shards at scale: shards-at-scale.md
      - Shard format: shard-format.md
      - Selecting text: selecting.md
  - Change a vocabulary:
      - Built-in vocabularies: lexel-52k.md
      - Training: training.md
      - Resizing: resizing.md
      - Adapting: adapting.md
  - Look inside:
      - Performance: performance.md
      - Architecture: architecture.md
  - API reference:
      - lexel: reference/lexel.md
      - lexel.chat: reference/chat.md
      - lexel.corpus: reference/corpus.md
      - lexel.train: reference/train.md
      - lexel.adapt: reference/adapt.md
      - lexel.assistant: reference/assistant.md
      - lexel.compat, lexel.integrations: reference/compat.md
