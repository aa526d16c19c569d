"""Exponential families of hidden Markov models with no redundant parameter."""

from hmmident.local.families.constructions import (
    Regularity,
    closed_form_generators,
    example_generators,
    regularity,
    section5_generators,
)
from hmmident.local.families.family import ExponentialFamily, exponential_family, family_from_dict
from hmmident.local.families.two_states import TwoStateCase, two_state_case
from hmmident.local.subspaces.tangent import NoFamilyError

__all__ = [
    "ExponentialFamily",
    "NoFamilyError",
    "Regularity",
    "TwoStateCase",
    "closed_form_generators",
    "example_generators",
    "exponential_family",
    "family_from_dict",
    "regularity",
    "section5_generators",
    "two_state_case",
]
