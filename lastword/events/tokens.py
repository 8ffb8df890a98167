"""Splits MySQL text into statements and tokens, so that nothing inside a string or a comment is taken for SQL."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_QUOTED_NAME = r"`(?:[^`]|``)*`"
_MEMBER = rf"(?:[^\W\d]\w*|{_QUOTED_NAME})"
_TOKEN = re.compile(
    rf"""(?P<executable>/\*M?!)
    |(?P<space>\s+|\#[^\n]*|--(?=\s|$)[^\n]*|/\*.*?\*/)
    |(?P<string>'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*")
    |(?P<name>{_QUOTED_NAME})
    |(?P<parameter>:{_MEMBER}(?:\.{_MEMBER})*)
    |(?P<variable>@@?(?:[\w.$]+|{_QUOTED_NAME}))
    |(?P<word>[\w$]+)
    |(?P<unclosed>['"`]|/\*)
    |(?P<sign>:=|.)""",
    re.VERBOSE | re.DOTALL,
)
_REFUSED = {
    "executable": "a /*! comment hides SQL from the checks. Write its content without the comment",
    "unclosed": "a quote or a comment is not closed",
}


class Token(NamedTuple):
    kind: str
    text: str
    #: Whether space or a comment came before it.
    spaced: bool = False

    @property
    def keyword(self) -> str:
        """Words in upper case and signs as they are; empty for the rest."""
        return self.text.upper() if self.kind in ("word", "sign") else ""

    @property
    def name(self) -> str:
        """Empty unless it can name a table or a column."""
        return _unquoted(self.text) if self.kind in ("word", "name") else ""

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(map(_unquoted, re.findall(_MEMBER, self.text)))


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name[0] == "`" else name


def split_statements(text: str) -> list[list[Token]]:
    """Raises ValueError."""
    statements: list[list[Token]] = [[]]
    spaced = False
    for found in _TOKEN.finditer(text):
        kind = str(found.lastgroup)
        if kind in _REFUSED:
            raise ValueError(_REFUSED[kind])
        if found[0] == ";":
            statements.append([])
        elif kind != "space":
            statements[-1].append(Token(kind, found[0], spaced and bool(statements[-1])))
        spaced = kind == "space"
    return [tokens for tokens in statements if tokens]


def outermost(tokens: Sequence[Token], span: range) -> Iterator[int]:
    """The places in `span` that no parenthesis within it encloses."""
    depth = 0
    for at in span:
        depth -= tokens[at].keyword == ")"
        if depth == 0:
            yield at
        depth += tokens[at].keyword == "("


def items(tokens: Sequence[Token], span: range) -> list[range]:
    """The parts of a list with commas."""
    commas = [at for at in outermost(tokens, span) if tokens[at].keyword == ","]
    starts = [span.start, *(at + 1 for at in commas)]
    return [range(start, stop) for start, stop in zip(starts, [*commas, span.stop], strict=True)]
