"""Checking a fitted model against its rules."""

from handrail.audit.findings import Audit, GroupRate, RuleAudit

__all__ = ["Audit", "GroupRate", "RuleAudit"]
