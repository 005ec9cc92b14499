"""The `handrail` command. Each command imports what it needs, so `--help` loads no JAX."""

from handrail.cli.app import main

__all__ = ["main"]
