id: meta-llama/Llama-3.1-8B-Instruct
label: Llama-3.1 8B Instruct
chat: true
context: 131072
official_style: LLaMa3
gpus: 1
memory_gb: 48
