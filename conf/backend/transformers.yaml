name: transformers
device: auto
