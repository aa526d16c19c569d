"""Any model as a linear system, and the tools that work on one: errors, residues, partitions, certificates."""
