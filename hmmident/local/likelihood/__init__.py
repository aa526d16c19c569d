"""The likelihood of data, its derivatives, and the filters behind information and divergence."""
