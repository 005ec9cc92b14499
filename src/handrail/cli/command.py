"""What every command does about repeated options, and about a reader that stops reading."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

from typer.core import TyperCommand

from handrail.cli.console import discard_output
from handrail.errors import InputError

_BROKEN_PIPE = 141  # what a shell reports of a program that SIGPIPE has ended


class Command(TyperCommand):
    """Left alone, Click keeps the last of a repeated option, and exits 1 on a broken pipe."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} was given {times} times, but takes one value.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            discard_output()
            sys.exit(_BROKEN_PIPE)
