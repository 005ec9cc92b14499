"""Templates for the pages that we write."""

from __future__ import annotations

from collections.abc import Callable

import jinja2


def templates(package: str, **filters: Callable[..., str]) -> jinja2.Environment:
    """The templates in a package's folder. What they are given is escaped, and so stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(filters)
    return environment
