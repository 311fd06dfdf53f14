# @package _global_
# A small real model on the starter set: no account, no GPU, a few minutes on two cores.
defaults:
  - override /model: smol360m
  - override /problems: starter
  - override /backend: transformers

temp: 0.8
n: 8
max_tokens: 50
prompt:
  code_only: true
