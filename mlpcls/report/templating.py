"""Renders the Jinja templates in `templates/` as HTML pages that need no other file.

A page extends `base.html`, and builds its tables and figures with the macros of `macros.html`.
Every value is escaped, so users' names stay text.
"""

import base64
import functools
from dataclasses import dataclass
from typing import Any

import jinja2


@dataclass(frozen=True)
class PageFigure:
    """A figure as a page shows it."""

    name: str  # its id in the page
    png: bytes
    width: float  # in inches, so that the text in all figures comes out at about one size
    caption: str = ""

    @property
    def url(self) -> str:
        """A URL that holds the image itself."""
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


def render_page(template: str, **variables: Any) -> str:
    """Return the HTML of a template, such as "lab.html". A variable that is missing is an error."""
    return _environment().get_template(template).render(variables)


def compile_templates() -> None:
    """Compile all templates now, so that `render_page` need not."""
    for template in _environment().list_templates(extensions=["html"]):
        _environment().get_template(template)


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("mlpcls.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
