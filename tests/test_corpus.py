"""Real Debezium captures end as their source tables did, in any order."""

import pytest

from tests.support.corpus import ORDINARY, differences, in_order, records_of


@pytest.mark.parametrize("case", ORDINARY)
def test_capture_converges_in_every_order_and_batch_size(target, case):
    for order, batches in (("emitted", 7), ("reversed", 25), ("shuffled", 1), ("shuffled", 40)):
        prefix = f"{order}{batches}_"
        records = in_order(records_of(case, prefix), order, seed=batches)
        target.apply(records, batch=len(records) // batches + 1)
        assert differences(target, case, prefix) == [], f"{order}, in {batches} batches"
    assert target.causes() == []
