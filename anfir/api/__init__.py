"""What users call: `compile`, the transforms, and the tools around them."""
