from tests.faults.judge import Write, wrong_rows, wrong_writes

COMMITTED = {("t", "k", 1, 1), ("t", "k", 2, 1), ("t", "k", 4, 4)}


def judged(*writes):
    return wrong_writes([Write("t", "k", *write) for write in writes], COMMITTED)


def test_repeats_and_a_key_inserted_again_are_right():
    assert judged((False, 1, 1), (False, 1, 1), (True, 1, 1), (False, 4, 4)) == []


def test_each_kind_of_wrong_write_is_found():
    assert judged((False, 2, 1), (False, 1, 1)) == ["t 'k' went back from revision 2 to 1"]
    assert judged((False, 1, 1), (True, 1, 1), (False, 2, 1)) == ["t 'k' came back at revision 2 after it was deleted"]
    assert judged((False, 3, 1)) == ["t 'k' got revision 3, which the source never committed"]


def test_each_kind_of_wrong_row_is_found():
    assert wrong_rows("t", [(1, "a"), (2, "b"), (4, "d")], [(2, "B"), (3, "c"), (4, "d")]) == [
        "t 1 is absent and should be (1, 'a')",
        "t 2 is (2, 'B') and should be (2, 'b')",
        "t 3 is (3, 'c') and should be absent",
    ]
