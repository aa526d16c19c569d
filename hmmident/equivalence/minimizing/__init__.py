"""The structure of one model, and its smallest forms."""
