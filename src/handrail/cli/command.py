"""What commands do about shared and repeated options, and about a reader that stops reading."""

from __future__ import annotations

import functools
import inspect
import shlex
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand

from handrail.cli.console import discard_output
from handrail.cli.startup import import_the_core
from handrail.errors import InputError

Action = Callable[..., None]

_BROKEN_PIPE = 141  # what a shell reports of a program that SIGPIPE has ended


class Command(TyperCommand):
    """Left alone, Click keeps the last of a repeated option, and exits 1 on a broken pipe."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["handrail", ctx.info_name, *args])
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} was given {times} times, but takes one value.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            try:
                import_the_core()
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            discard_output()
            sys.exit(_BROKEN_PIPE)


def with_options_of(options: Callable[..., Any], name: str) -> Callable[[Action], Action]:
    """Show Typer the parameters of `options`, in place of the command's parameter `name`.

    The command gets what `options` makes of them.
    """
    shared = inspect.signature(options).parameters

    def decorate(command: Action) -> Action:
        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            command(**{name: options(**{each: given.pop(each) for each in shared})}, **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_options

    return decorate
