"""Relations found block by block, against one elimination of the whole matrix."""

import numpy as np
import pytest

from hmmident.algebra import linear
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ
from hmmident.local.subspaces.rows import Rows, relations


@pytest.mark.parametrize("wide", [0, 3])
@pytest.mark.parametrize("field", [QQ, Modular(1_000_003)])
def test_relations_of_blocks_and_wide_rows(field, wide):
    rng = np.random.default_rng(wide)
    blocks = np.kron(np.eye(40, dtype=int), np.ones((3, 3), dtype=int)) * rng.integers(-1, 2, (120, 120))
    linking = rng.integers(0, 3, (wide, 120)) @ blocks
    linking[:1] += 1
    rows = field.array(np.concatenate([blocks, linking, 2 * linking]))
    found = relations(field, Rows(rows)).array
    assert not field.nonzero(found @ rows).any()
    assert linear.rank(field, found) == len(found) == len(rows) - linear.rank(field, rows)
