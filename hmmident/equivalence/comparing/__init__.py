"""Whether two models are the same process, and the evidence for it."""
