"""The rule language: its grammar, each kind of rule, and the guard."""

from handrail.rules.language.source import FunctionRule, Rule

__all__ = ["FunctionRule", "Rule"]
