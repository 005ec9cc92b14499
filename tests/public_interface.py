"""A listing of the public names, with their arguments, and of the commands, with their flags.

At a release, `python tests/public_interface.py` adds what the manual documents to the kept list.
"""

import dataclasses
import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import typer

from handrail.cli.app import app

SUBPACKAGES = (
    "audit calibration cli deep diagnostics estimators methods plots predictive priors rules"
)
MODULES = ["handrail", *(f"handrail.{name}" for name in SUBPACKAGES.split())]


def _arguments(function):
    """Each argument as it would be written in a `def`, without its annotation or default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception, whose signature is built in
        return []
    listed = []
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and "*" not in listed:
            listed.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        listed.append(stars + each.name + "=" * (each.default is not each.empty))
    return listed


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("handrail")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    # scikit-learn writes the set_*_request methods itself.
    return sorted(name for name in names if name[0] != "_" and not name.endswith("_request"))


def python_names():
    """Each dotted name with its arguments; None for an attribute."""
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _arguments(value)
            for member in _members(value) if inspect.isclass(value) else ():
                attribute = getattr(value, member, None)
                is_method = inspect.isroutine(attribute) and callable(attribute)
                found[f"{path}.{member}"] = _arguments(attribute) if is_method else None
    return found


def commands():
    """Each command with its positional arguments, then `*`, then its flags."""
    root = typer.main.get_command(app)
    found = {}
    for name, command in {"": root, **root.commands}.items():
        positional, flags = [], []
        for each in command.params:
            spellings = [spelling + "=" * (not each.required) for spelling in each.opts]
            (flags if each.param_type_name == "option" else positional).extend(spellings)
        found[f"handrail {name}".strip()] = [*positional, "*", *flags]
    return found


def listing():
    return python_names() | commands()


def record_release():
    path, docs = (
        Path(__file__).parent / "saved" / "interface.json",
        Path(__file__).parents[1] / "docs",
    )
    kept = json.loads(path.read_text())
    words = {
        word
        for page in docs.glob("*.md")
        for word in re.findall(r"[`. ](\w+)[`(]", page.read_text("utf-8"))
    }
    lines = (
        f"{json.dumps(name)}: {json.dumps(each)}"
        for name, each in listing().items()
        if name in kept or " " in name or name.rpartition(".")[2] in words
    )
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record_release()
