id: meta-llama/Llama-3.1-8B
label: Llama-3.1 8B
chat: false
context: 131072
official_style: GenericBase
gpus: 1
memory_gb: 48
