id: meta-llama/Llama-3.2-1B
label: Llama-3.2 1B
chat: false
context: 131072
official_style: GenericBase
gpus: 1
memory_gb: 32
