"""`${NAME}` and `${file:PATH}` in pipeline files."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from lastword.errors import CannotRun

_REFERENCE = re.compile(r"\$(\$?)\{(?:file:([^}]+)|([A-Za-z_]\w*))\}")

LookUp = Callable[[str], str]


def _variable(name: str) -> str:
    if name not in os.environ:
        raise CannotRun(f"the environment variable {name} is not set. Export it wherever the job runs.")
    return os.environ[name]


def _file(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise CannotRun(f"cannot read {path}: {error.strerror}. Put the file wherever the job runs.") from None
    except ValueError:
        raise CannotRun(f"cannot read {path}: it is not text. Save it in UTF-8.") from None


def substitute(text: str, variable: LookUp = _variable, file: LookUp = _file) -> str:
    """`$${NAME}` stands for the text `${NAME}` itself."""

    def look_up(reference: re.Match[str]) -> str:
        escaped, path, name = reference.groups()
        if escaped:
            return reference[0][1:]
        return variable(name) if name else file(path)

    return _REFERENCE.sub(look_up, text)


class Secret:
    """Text whose references are looked up only where it is used, so that the values stay out of the job graph."""

    def __init__(self, template: str) -> None:
        self.template = template

    def reveal(self) -> str:
        return substitute(self.template)

    @property
    def written_out(self) -> str:
        """The text besides its references."""
        return substitute(self.template, lambda name: "", lambda path: "")

    @property
    def is_literal(self) -> bool:
        return bool(self.template) and all(escaped for escaped, *_ in _REFERENCE.findall(self.template))

    def __repr__(self) -> str:
        return "Secret(...)"
