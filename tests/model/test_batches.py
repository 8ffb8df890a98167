from lastword.model.batches import batches, joinable


def test_a_batch_ends_at_either_limit_and_a_large_item_comes_alone():
    assert list(batches([1, 1, 1, 1, 9, 2, 3, 1], int, 5, 3)) == [[1, 1, 1], [1], [9], [2, 3], [1]]
    assert list(batches([], int, 5)) == []


def test_joined_parts_stay_within_the_limit():
    assert list(joinable([b"ab", b"cd", b"e"], 6)) == [[b"ab", b"cd"], [b"e"]]
