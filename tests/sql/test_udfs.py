from datetime import date, datetime

import pandas
import pytest

from udfs import debezium, masking


def test_decimals_keep_their_sign_and_every_digit():
    assert debezium._decimal("+y4=", 2) == "-12.34"
    assert debezium._decimal("SztMqFqGxHoJiiI//////w==", 10) == "9" * 28 + "." + "9" * 10
    assert debezium._decimal(None, 2) is None


def test_dates_and_times_reach_beyond_pandas_own_range():
    assert debezium._date(pandas.Series([-1, None, 2932896])).tolist() == [date(1969, 12, 31), None, date.max]
    assert debezium._timestamp_micros(253402300799999999) == datetime.max
    assert debezium._timestamp_millis(-1) == datetime(1969, 12, 31, 23, 59, 59, 999000)


def test_masks_never_show_a_short_value_whole():
    addresses = ["ada@example.org", "a@example.org", "no address", None]
    assert list(map(masking._mask_email, addresses)) == ["a***@example.org", "***@example.org", "***", None]
    shown = [masking._mask_all_but_last(text, 4) for text in ("4012888888881881", "1234", "", None)]
    assert shown == ["***1881", "***34", "***", None]


def test_a_fingerprint_needs_its_key(monkeypatch):
    function = masking.Fingerprint()
    monkeypatch.delenv(masking.KEY_VARIABLE, raising=False)
    with pytest.raises(RuntimeError, match=masking.KEY_VARIABLE):
        function.open(None)
    monkeypatch.setenv(masking.KEY_VARIABLE, "Jefe")
    function.open(None)
    # The second test case of RFC 4231.
    assert function.eval("what do ya want for nothing?").startswith("5bdcc146bf60754e6a042426089575c7")
