"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest
from public_interface import listing

RELEASED = json.loads((Path(__file__).parent / "saved" / "interface.json").read_text())


def breaks(released, now):
    """Each way in which a call that was valid is no longer."""

    def parts(arguments):
        names = [argument.rstrip("=") for argument in arguments]
        positional = names[: names.index("*")] if "*" in names else names
        required = {
            argument for argument in arguments if argument[0] != "*" and "=" not in argument
        }
        return set(names) - {"*"}, positional, required

    for name, arguments in released.items():
        if name not in now or (arguments is None) != (now[name] is None):
            yield f"{name} is gone"
        elif arguments is not None:
            (names, positional, required), after = parts(arguments), parts(now[name])
            yield from (f"{name} lost {each}" for each in sorted(names - after[0]))
            yield from (f"{name} now needs {each}" for each in sorted(after[2] - required))
            if after[1][: len(positional)] != positional:
                yield f"{name} moved its arguments"


def test_every_released_name_argument_and_flag_is_still_there():
    assert list(breaks(RELEASED, listing())) == []


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"f": ["a", "b=", "d=", "*", "e=", "c="]}, []),
        ({}, ["f is gone"]),
        ({"f": ["a", "b="]}, ["f lost c"]),
        ({"f": ["a", "b", "*", "c="]}, ["f now needs b"]),
        ({"f": ["a", "d=", "b=", "*", "c="]}, ["f moved its arguments"]),
        ({"f": ["a", "*", "b=", "c="]}, ["f moved its arguments"]),
    ],
)
def test_each_kind_of_break_is_noticed(now, expected):
    assert list(breaks({"f": ["a", "b=", "*", "c="]}, now)) == expected
