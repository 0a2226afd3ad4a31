"""Fills in the templates of the Python code that `export` writes."""

import pprint
from pathlib import Path
from typing import Any

import jinja2

TEMPLATES = Path(__file__).with_name("templates")
LITERAL_WIDTH = 92  # which leaves room for the indentation


def render(template: str, **values: Any) -> str:
    """Return a template's code. Users' text must go through the filter `repr` or `literal`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.filters["repr"] = repr
    environment.filters["literal"] = _literal
    environment.filters["escaped"] = _escaped
    return environment.get_template(template).render(**values)


def _escaped(code: str) -> str:
    """Keep a literal to ASCII, so that it survives being redirected to a file on Windows."""
    return code.encode("ascii", "backslashreplace").decode()


def _literal(value: object) -> str:
    """Write a value as Python code, over several lines if it is long."""
    return pprint.pformat(value, width=LITERAL_WIDTH, compact=True, sort_dicts=False)
