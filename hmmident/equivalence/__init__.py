"""Whole processes: their structure, equivalence, smallest models and relabellings."""
