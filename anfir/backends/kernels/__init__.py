"""A fused segment as loops over vectors: its plan, and the LLVM function made from that."""
