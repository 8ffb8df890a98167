"""`${NAME}` and `${file:PATH}` in pipeline files."""

import os
import re
from pathlib import Path

from lastword.errors import CannotRun

_REFERENCE = re.compile(r"\$(\$?)\{(?:file:([^}]+)|([A-Za-z_]\w*))\}")


def substitute(text: str) -> str:
    """`$${NAME}` stands for the text `${NAME}` itself."""

    def look_up(reference: re.Match[str]) -> str:
        escaped, path, name = reference.groups()
        if escaped:
            return reference[0][1:]
        if name:
            if name not in os.environ:
                raise CannotRun(f"the environment variable {name} is not set. Export it wherever the job runs.")
            return os.environ[name]
        try:
            return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise CannotRun(f"cannot read {path}: {error.strerror}. Put the file wherever the job runs.") from None

    return _REFERENCE.sub(look_up, text)


class Secret:
    """Text whose references are looked up only where it is used, so that the values stay out of the job graph."""

    def __init__(self, template: str) -> None:
        self.template = template

    def reveal(self) -> str:
        return substitute(self.template)

    @property
    def is_literal(self) -> bool:
        return bool(self.template) and not _REFERENCE.search(self.template)

    def __repr__(self) -> str:
        return "Secret(...)"
