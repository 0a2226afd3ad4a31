"""The wording that messages share: counts, short lists, suggestions and commands to paste."""

import difflib
import re
import shlex
import sys
from collections.abc import Iterable


def suggest(word: str, choices: Iterable[str]) -> str:
    """A question that names the nearest valid spelling, or nothing when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def brackets_hint(value: object) -> str:
    """For what looks like a list that was typed without its brackets."""
    return (
        f" A list needs brackets: [{shorten(value)}]."
        if isinstance(value, str) and "," in value
        else ""
    )


def brief(items: Iterable[object], most: int = 6) -> str:
    """A list short enough for one line of a message."""
    texts = [shorten(str(item)) for item in items]
    return ", ".join(texts[:most]) + (
        f" and {len(texts) - most:,} more" if len(texts) > most else ""
    )


def shorten(text: str, most: int = 48) -> str:
    """Cut from the middle, since long names often differ only at one end."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-(most // 3 - 1) :]}"


def printable(text: str) -> str:
    """Escape control characters, with which a label or a file name could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def shell_word(word: object) -> str:
    """One word of a command that is printed to be pasted: into cmd.exe on Windows, and into a POSIX shell elsewhere."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:=+/\\-]+", text):
        return text
    # cmd.exe expands %NAME% even inside quotes, so each % stands between two quoted pieces, behind a caret.
    pieces = (re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", piece) for piece in text.split("%"))
    return "^%".join(f'"{piece}"' for piece in pieces)
