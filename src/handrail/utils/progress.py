"""A progress bar on standard error."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_PATIENCE_SECONDS = 1.0


@contextlib.contextmanager
def progress_bar(label: str, total: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work that is done."""
    if not is_shown:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(file=sys.stderr)
    with Progress(console=console, transient=console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)


@contextlib.contextmanager
def long_work(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A `progress_bar` that appears on a terminal once the work has taken a while."""
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    start, unshown, bar = time.monotonic(), 0, None
    with contextlib.ExitStack() as stack:

        def advance(done: int) -> None:
            nonlocal unshown, bar
            unshown += done
            if bar is None and is_watched and time.monotonic() - start > _PATIENCE_SECONDS:
                bar = stack.enter_context(progress_bar(label, total, True))
            if bar is not None:
                bar(unshown)
                unshown = 0

        yield advance
