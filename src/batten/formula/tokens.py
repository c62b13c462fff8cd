"""Text to tokens, and errors that point at the text."""

import re
import unicodedata
from typing import NamedTuple

from batten.errors import BattenError

MAX_LENGTH = 200_000
CONTEXT = 45  # Characters shown on each side of the caret.

# Anything past ASCII may be in a name, save spaces, typographic punctuation and the minus sign.
LETTER = r"(?:[A-Za-z_.]|[^\x00-\xa0\s\u2000-\u206f\u2212])"
TOKEN = re.compile(
    rf"""
      (?P<space>\s+)
    | (?P<number>(?:0[xX][0-9a-fA-F]{{1,13}}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?)
    | (?P<name>(?:(?:base|stats|splines|mgcv|gam|survival)::)?{LETTER}(?:{LETTER}|[0-9])*)
    | (?P<quoted>`(?:[^`\\]|\\.)+`)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<symbol>%in%|%%|%/%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~<>!&|=(),\[\]])
    """,
    re.VERBOSE | re.DOTALL,
)
ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|[ntr\\"'`])""")
HINTS = {
    "`": "A name in backticks cannot be empty, and needs a closing backtick.",
    "%": "The operators with `%` are `%in%`, `%%` (remainder) and `%/%` (whole division).",
    "$": "Name the column alone, as `x` in place of `data$x`.",
    **dict.fromkeys("\"'", "This text has no closing quote."),
    **dict.fromkeys("‘’“”", "Use straight quotes."),
}


class Token(NamedTuple):
    kind: str  # A group of TOKEN, or "end".
    text: str
    position: int


def error_at(text: str, position: int, problem: object) -> BattenError:
    """The error that states `problem` above the text, with a caret under `position`."""
    start, end = max(0, position - CONTEXT), position + CONTEXT
    before = ("..." if start else "") + text[start:position]
    after = text[position:end] + ("..." if end < len(text) else "")
    line = "".join(each if each.isprintable() else " " for each in before + after)
    return BattenError(f"{problem}\n    {line}\n    {' ' * sum(map(_width, before))}^")


def _width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if character.isprintable() and unicodedata.east_asian_width(character) in "WF" else 1


def tokenize(text: str) -> list[Token]:
    if len(text) > MAX_LENGTH:
        raise BattenError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Write `.` for all the other columns."
        )
    tokens, position = [], 0
    while position < len(text):
        match = TOKEN.match(text, position)
        if match is None:
            hint = HINTS.get(text[position], "If it is part of a column's name, put the name in backticks.")
            raise error_at(text, position, f"Unexpected {text[position]!r}. {hint}")
        if match.lastgroup != "space":
            tokens.append(Token(str(match.lastgroup), "^" if match[0] == "**" else match[0], position))
        position = match.end()
    return [*tokens, Token("end", "", len(text))]


def unquoted(token: Token) -> str:
    """The content of a name or string, without its quotes and escapes."""
    return token.text if token.kind == "name" else ESCAPE.sub(_unescaped, token.text[1:-1])


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if code[0] == "u" else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)
