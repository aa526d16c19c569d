"""The relabellings that preserve a structure."""
