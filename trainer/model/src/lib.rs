//! A trainable Llama, Qwen2 and Qwen3 decoder on fused ops.
