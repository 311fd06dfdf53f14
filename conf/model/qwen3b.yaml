id: Qwen/Qwen2.5-Coder-3B
label: Qwen2.5-Coder 3B
chat: false
context: 32768
official_style: GenericBase
gpus: 1
memory_gb: 32
