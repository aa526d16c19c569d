"""Files saved by a release must open whole in every later one. Add files here; never change them."""

import json
from pathlib import Path

import pytest

import hmmident as hi


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("1/*.json")), ids=lambda path: path.stem)
def test_format_1_opens_whole(path):
    assert hi.load(path).to_dict() == json.loads(path.read_text())
