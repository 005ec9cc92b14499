"""Any input gives a result or a HandrailError.

Set HANDRAIL_FUZZ to a number of examples for a long run with fresh randomness.
"""

import contextlib
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FUZZ, patients

from handrail import HandrailError, load, read_table
from handrail.families.tasks import CLASSIFICATION, REGRESSION
from handrail.rules.language.source import read_rules
from handrail.storage.container import write_members
from handrail.training.table import prepare

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
fuzz = settings(max_examples=FUZZ or 200, derandomize=not FUZZ)
X, DOSE, DRUG = patients(40)

cell = st.one_of(
    st.sampled_from(
        '1|2.5|1,234|1.234|-3%|$4|(5)|1e999|1e-999|inf|NA|?||a|A|true|Total|"|""|'
        "01/02/2024|31.1.24|0000-01-01|9999-12-31 23:59+14|5 May 99|sep=;".split("|")
    ),
    st.text(max_size=5),
)
grid = st.tuples(
    st.sampled_from(",;\t|"),
    st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(cell, min_size=max(1, width - 1), max_size=width), max_size=8
        )
    ),
)
reading = st.fixed_dictionaries(
    {},
    optional={
        "decimal": st.sampled_from(".,"),
        "header_line": st.integers(0, 3),
        "date_order": st.sampled_from(["dmy", "ymd"]),
        "bad_lines": st.sampled_from(["skip", "pad"]),
        "text": st.just(["a"]),
    },
)


@fuzz
@given(
    st.one_of(
        grid.map(lambda g: "\n".join(g[0].join(row) for row in g[1]).encode()),
        st.tuples(
            st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04", b"PAR1"]),
            st.binary(max_size=60),
        ).map(b"".join),
    ),
    reading,
)
def test_the_reader(content, options):
    with contextlib.suppress(HandrailError):
        assert read_table(io.BytesIO(content), **options).columns.is_unique


atom = st.sampled_from(
    'y dose drug weight age ward pregnant lactate 0 1 -2.5 1e300 1e-300 "icu" "none" true'.split()
)
expression = st.recursive(
    atom,
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner),
        st.builds("{}({})".format, st.sampled_from(["abs", "exp", "log", "sqrt", "sin"]), inner),
        st.builds("min({}, {})".format, inner, inner),
    ),
    max_leaves=4,
)
comparison = st.one_of(
    st.builds(
        "{} {} {}".format,
        expression,
        st.sampled_from(["<", "<=", ">", ">=", "==", "!="]),
        expression,
    ),
    st.builds("{} in [{}, {}]".format, atom, atom, atom),
)
condition = st.recursive(
    comparison,
    lambda inner: st.builds(
        "{}({} {} {})".format,
        st.sampled_from(["", "not "]),
        inner,
        st.sampled_from(["and", "or"]),
        inner,
    ),
    max_leaves=3,
)
subject = st.one_of(
    st.just("y"), st.builds("P(y {} {})".format, st.sampled_from(["==", ">"]), atom)
)
demand = st.one_of(
    condition,
    st.builds("y {} {}".format, st.sampled_from(["<", ">=", "==", "!="]), expression),
    st.builds("{} {} {}".format, subject, st.sampled_from(["increases with", "ignores"]), atom),
    st.builds(
        "{} {} {} within {}".format,
        subject,
        st.sampled_from(["is about", "has parity across"]),
        expression,
        st.one_of(st.just("0.1"), atom),
    ),
)
rule = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "prefer "]),
    st.one_of(st.just(""), condition.map("if {} then ".format)),
    demand,
)


@fuzz
@given(
    st.lists(
        st.one_of(
            rule,
            rule,
            rule.flatmap(
                lambda text: st.integers(0, 40).map(lambda at: text[:at] + text[at + 2 :])
            ),
            st.text(max_size=20),
        ),
        min_size=1,
        max_size=2,
    ),
    st.booleans(),
)
def test_the_rule_parser_and_checks(rules, classifies):
    with contextlib.suppress(HandrailError):
        statements = read_rules(rules)
        table, _ = prepare(
            X,
            DRUG if classifies else DOSE,
            statements,
            task=CLASSIFICATION if classifies else REGRESSION,
        )
        assert len(table.rules.rules) == len(statements)


def places(record, path=()):
    yield path
    for key in (
        record
        if isinstance(record, dict)
        else range(len(record))
        if isinstance(record, list)
        else ()
    ):
        yield from places(record[key], (*path, key))


@pytest.fixture(scope="module")
def saved(regressor, tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "model"
    regressor.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {
            name: archive.read(name) for name in archive.namelist() if name != "manifest.json"
        }
    return path, path.read_bytes(), members, list(places(json.loads(members["model.json"])))[1:]


def load_and_use(path):
    with contextlib.suppress(HandrailError):
        model = load(path)
        assert len(model.decide(X)) == len(X)


@fuzz
@given(st.data())
def test_the_loader_on_damaged_bytes(saved, data):
    path, whole, _, _ = saved
    at = data.draw(st.one_of(st.integers(0, len(whole)), st.integers(len(whole) - 600, len(whole))))
    path.write_bytes(
        whole[:at] + data.draw(st.binary(max_size=4)) + whole[at + data.draw(st.integers(0, 4)) :]
    )
    load_and_use(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # an edited number may overflow
@fuzz
@given(st.data())
def test_the_loader_on_edited_records_with_a_matching_checksum(saved, data):
    path, _, members, paths = saved
    record = parent = json.loads(members["model.json"])
    *steps, last = data.draw(st.sampled_from(paths))
    for step in steps:
        parent = parent[step]
    parent[last] = data.draw(
        st.sampled_from(
            [
                None,
                True,
                -1,
                0,
                2,
                10**12,
                0.5,
                1e308,
                "",
                "mlp",
                [],
                [1],
                {},
                {"type": "array", "index": 1},
            ]
        )
    )
    write_members(path, "regression", members | {"model.json": json.dumps(record).encode()})
    load_and_use(path)
