id: meta-llama/Meta-Llama-3-8B
label: Llama-3 8B
chat: false
context: 8192
official_style: GenericBase
gpus: 1
memory_gb: 48
