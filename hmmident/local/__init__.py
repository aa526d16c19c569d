"""The neighbourhood of a model: what the data can determine, and how to parametrize it."""
