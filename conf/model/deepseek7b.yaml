id: deepseek-ai/deepseek-coder-6.7b-base
label: DeepSeek-Coder 6.7B
chat: false
context: 16384
official_style: GenericBase
gpus: 1
memory_gb: 48
