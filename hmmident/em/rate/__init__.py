"""Rate distortion, classical and quantum, with certified bounds."""
