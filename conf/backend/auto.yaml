# vLLM where it is installed and has a GPU, else transformers.
name: auto
