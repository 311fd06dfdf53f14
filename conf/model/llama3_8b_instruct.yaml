id: meta-llama/Meta-Llama-3-8B-Instruct
label: Llama-3 8B Instruct
chat: true
context: 8192
official_style: LLaMa3
gpus: 1
memory_gb: 48
