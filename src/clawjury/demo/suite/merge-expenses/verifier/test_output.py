import json

import pytest


def totals(workspace):
    return json.loads((workspace / "totals.json").read_text())


@pytest.mark.weight(1)
def test_every_category_is_there(workspace):
    assert set(totals(workspace)) == {"travel", "meals", "supplies"}


def test_both_files_count(workspace):
    assert (totals(workspace)["meals"], totals(workspace)["supplies"]) == (3695, 799)


@pytest.mark.weight(3)
def test_a_repeated_receipt_counts_once(workspace):
    assert totals(workspace)["travel"] == 9695
