name: vllm
engine: {} # further arguments of vllm.LLM, as in +backend.engine.max_num_seqs=128
