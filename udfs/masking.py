"""Functions that keep personal data out of a copy. NULL stays NULL."""

import hashlib
import hmac
import os

from pyflink.table import DataTypes
from pyflink.table.udf import FunctionContext, ScalarFunction, udf

KEY_VARIABLE = "LASTWORD_FINGERPRINT_KEY"
_STARS = "***"


def _mask_email(address: str | None) -> str | None:
    """ada@example.org becomes a***@example.org. Text that is no address becomes ***."""
    if address is None:
        return None
    name, _, domain = address.rpartition("@")
    return f"{name[:1] * (len(name) > 1)}{_STARS}@{domain}" if name else _STARS


def _mask_all_but_last(text: str | None, shown: int | None) -> str | None:
    """With 4, a card number becomes ***1881. At most half of the text is ever shown."""
    if text is None:
        return None
    return _STARS + text[len(text) - min(max(shown or 0, 0), len(text) // 2) :]


class Fingerprint(ScalarFunction):  # type: ignore[misc]
    """Equal values get equal fingerprints, so masked columns still join.

    It is an HMAC, because a bare hash of an address or a phone number is undone by trying them all. The key is read
    on the worker, and so is in no plan or job graph.
    """

    def open(self, function_context: FunctionContext) -> None:
        if not (key := os.environ.get(KEY_VARIABLE)):
            raise RuntimeError(f"fingerprint() needs a secret in {KEY_VARIABLE}. Export it wherever the job runs.")
        self._key = key.encode()

    def eval(self, text: str | None) -> str | None:
        return None if text is None else hmac.digest(self._key, text.encode(), hashlib.sha256).hex()


# Text is handled value by value either way, so Arrow batches would gain these nothing.
mask_email = udf(_mask_email, result_type=DataTypes.STRING())
mask_all_but_last = udf(_mask_all_but_last, result_type=DataTypes.STRING())
fingerprint = udf(Fingerprint(), result_type=DataTypes.STRING())
