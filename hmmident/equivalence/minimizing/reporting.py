"""Sentences that the reports of ``structure`` and ``minimize`` share."""

import math
from collections.abc import Iterator, Sequence

from hmmident.equivalence.minimizing.reduction import Analysis, Fault
from hmmident.equivalence.systems.measured import COMPUTED

_FAULTS_SHOWN = 10


def fault_lines(faults: Sequence[Fault]) -> Iterator[str]:
    yield from map(str, faults[:_FAULTS_SHOWN])
    if len(faults) > _FAULTS_SHOWN:
        yield f"There are {len(faults) - _FAULTS_SHOWN:,} more such faults."


def how_sure(analysis: Analysis) -> str:
    if analysis.field.exact:
        if not analysis.chain.parameters:
            return "Arithmetic: exact."
        rational = all(entry.is_rational for block in analysis.chain.blocks for entry in block.expressions.values())
        functions = "" if rational else ", taking each exp, log, sqrt and expit as a further unknown"
        return f"Arithmetic: symbolic, for generic values{functions}; the chance of an error is below 1e-12."
    precision = max((analysis.precision or analysis.chain.precision).coarser(COMPUTED))
    gap = analysis.spaces.gaps["order"]
    clear = (
        f"; the weakest direction counted is {gap:.1e} times its noise" if analysis.order and math.isfinite(gap) else ""
    )
    return f"Arithmetic: floating point, with entries good to {precision:.1e}{clear}."


def hidden_relation(analysis: Analysis) -> Iterator[str]:
    if analysis.hidden_order is not None:
        yield (
            f"At random values of the parameters the order is {analysis.hidden_order}, through rounding or an identity "
            "between exp, log and sqrt that the symbolic analysis does not see. Give values for a verdict."
        )


def length_note(analysis: Analysis) -> Iterator[str]:
    if analysis.chain.length and not analysis.horizon:
        yield f"This is for any length; sequences of {analysis.chain.length} may need fewer states."


def rounding_note(analysis: Analysis) -> Iterator[str]:
    """For exact decimals: whether they could be the rounding of a model that needs fewer states."""
    if analysis.chain.parameters or (rounded := analysis.chain.as_rounded()) is None:
        return
    order = Analysis(rounded, None, analysis.rng).order
    if order is not None and analysis.order is not None and order < analysis.order:
        yield (
            f"The decimals were taken as exact. If they are rounded, note that a model of order {order} lies within "
            f"their rounding ({max(rounded.precision):.0e}); give a tolerance to treat them so."
        )
