"""The values of their parameters at which two models agree."""
