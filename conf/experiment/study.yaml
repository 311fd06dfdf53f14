# @package _global_
# The published grid: 72 cells. Every potential and k follows from these runs.
defaults:
  - override /problems: release_v4
  - override /prompt: official

n: 100
max_tokens: 1024

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: >-
        llama3_8b, llama3_8b_instruct, llama8b, llama8b_instruct, llama1b, llama1b_instruct,
        qwen3b, qwen3b_instruct, qwen7b, qwen7b_instruct, deepseek7b, deepseek7b_instruct
      temp: 0, 0.2, 0.4, 0.6, 0.8, 1.0
