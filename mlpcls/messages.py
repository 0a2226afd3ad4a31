"""The wording that messages share: counts, short lists, suggestions and commands to paste."""

import difflib
import re
import shlex
import sys
from collections.abc import Iterable

MIN_SIMILARITY = 0.65  # two swapped letters in a word of three leave 0.67
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline
PLAIN_CMD_WORD = re.compile(r"[\w.:=+/\\-]+")  # cmd.exe needs no quotes around these characters


def closest_spelling(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that is spelled most like `word` in any case, or None if none is close."""
    by_lower_case = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold(), by_lower_case, n=1, cutoff=MIN_SIMILARITY)
    if not matches:
        return None
    return by_lower_case[matches[0]]


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the choice closest to `word`, or "" if none is close."""
    closest = closest_spelling(word, choices)
    if closest is None:
        return ""
    return f" Did you mean {closest!r}?"


def brackets_hint(value: object) -> str:
    """Return a hint to add brackets if `value` is text such as "32,32", and otherwise ""."""
    if isinstance(value, str) and "," in value:
        return f" A list needs brackets: [{shorten(value)}]."
    return ""


def brief(items: Iterable[object], max_items: int = 6) -> str:
    """Join the first items with commas, and count the rest: "a, b and 3 more"."""
    texts = [shorten(str(item)) for item in items]
    listed = ", ".join(texts[:max_items])
    if len(texts) <= max_items:
        return listed
    return f"{listed} and {len(texts) - max_items:,} more"


def shorten(text: str, max_length: int = 48) -> str:
    """Cut text to `max_length` characters by replacing its middle with "…".

    Both ends are kept, since long names often differ only at one of them.
    """
    if len(text) <= max_length:
        return text
    n_leading = max_length * 2 // 3
    n_trailing = max_length // 3 - 1
    return f"{text[:n_leading]}…{text[-n_trailing:]}"


def printable(text: str) -> str:
    """Escape control characters, with which a label or a file name could drive the terminal."""
    return CONTROL_CHARACTER.sub(_hex_escape, text)


def _hex_escape(character: re.Match[str]) -> str:
    r"""Return a matched character as an escape sequence, such as \x1b."""
    return f"\\x{ord(character[0]):02x}"


def count(n: int, noun: str) -> str:
    """Return a number with its noun, in the plural if need be: "1 row", "1,000 classes"."""
    if n == 1:
        return f"{n:,} {noun}"
    if noun.endswith("s"):
        return f"{n:,} {noun}es"
    return f"{n:,} {noun}s"


def shell_word(word: object) -> str:
    """Quote one word of a command for the user's shell: cmd.exe on Windows, or a POSIX shell."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if PLAIN_CMD_WORD.fullmatch(text):
        return text
    # cmd.exe expands %NAME% even inside quotes. So each % goes outside them, escaped by a caret.
    return "^%".join(_quote_for_cmd(piece) for piece in text.split("%"))


def _quote_for_cmd(text: str) -> str:
    """Put text in double quotes. Inner quotes are doubled, as are backslashes before any quote."""
    escaped = re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", text)
    return f'"{escaped}"'
