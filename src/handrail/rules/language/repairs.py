"""Guesses at what a refused line meant. They are only ever offered, never applied."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator

from handrail.rules.language import wording
from handrail.rules.language.grammar import KEYWORDS
from handrail.rules.language.logic import FUNCTIONS
from handrail.rules.language.paraphrase import MAX_CHARACTERS, masked
from handrail.rules.language.printer import label_text, name_text
from handrail.rules.language.shorthand import affirmative
from handrail.tables.columns import Column
from handrail.tables.schema import Schema

_CLOSE = 0.75  # difflib's ratio
_MAX_LABELS = 2000
_VOCABULARY = {keyword.lstrip("_").lower() for keyword in KEYWORDS} | {
    *FUNCTIONS,
    *"""a above always an as be below between but by can cannot convex decrease decreasing depend
    do does drops exceed exceeds falls for from greater grows higher increase increasing independent
    least less levels lower missing more most must negative never no non of off on over p peaks
    positive probability rises shaped should than the true false under unless up use usually when
    where down goes""".split(),
}
_RISKS = r"\b(?:risk|probability|chance|prob|pd|p)\b(?! ?\(| of\b| that\b)"
_HEDGED_TRENDS = {
    r"\b(?:is )?positively (?:correlated|associated|related) (?:with|to)\b": "increases with",
    r"\b(?:is )?(?:negatively|inversely) (?:correlated|associated|related|proportional) "
    r"(?:with|to)\b": "decreases with",
    r"=>(?= ?[-\d.])": ">=",
    r"\bis (not )?(?:None|unknown|absent)\b": r"is \1missing",
    r"\bin ?\(([-\d.]+), ?([-\d.]+)\)": r"is between \1 and \2",
    r"(P\([^()]*\)) ?(?:==?|is) ?(?=[\d.])": r"\1 is about ",
}


def repairs(text: str, schema: Schema) -> Iterator[tuple[str, list[str]]]:
    """Ever bolder corrections of a line, each with what it found misspelt."""
    if len(text) > MAX_CHARACTERS:
        return
    misspelt: list[str] = []
    columns = [schema.target, *(column for column in schema.columns if column.kind != "unused")]
    names = {_key(column.name): column.name for column in columns}
    texts = [each for c in columns for each in c.categories if isinstance(each, str)]
    labels = {_key(label): label for label in texts[:_MAX_LABELS]}
    steps = (
        lambda text: _with_phrases_quoted(text, names, labels),
        lambda text: _with_plain_numbers(text, columns),
        lambda text: _with_subject(text, schema.target, names),
        lambda text: _respelt(text, names, labels, misspelt),
        lambda text: _without_units(text, names),
        _with_plain_verbs,
        _with_tolerance,
    )
    for step in steps:
        if (repaired := step(text)) != text:
            yield (text := repaired), misspelt


def _key(text: str) -> str:
    return re.sub(r"[\s_.-]+", " ", text.casefold()).strip()


def _nearest(word: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(_key(word), known, 1, _CLOSE)), None)


def _with_phrases_quoted(text: str, names: dict[str, str], labels: dict[str, str]) -> str:
    """Names and labels that have spaces or signs, the longest first."""
    spelt = {key: label_text(label) for key, label in labels.items()}
    spelt |= {key: name_text(name) for key, name in names.items()}
    for key in sorted(spelt, key=len, reverse=True):
        if key and not key.isalnum() and key[0].isalpha() and key.split()[0] in text.casefold():
            plain, unmasked = masked(text)
            pattern = r"[\s_.-]".join(map(re.escape, key.split()))
            parts = re.split(rf"(?<!\w){pattern}(?!\w)", plain, flags=re.I)
            text = spelt[key].join(map(unmasked, parts))
    return text


def _with_plain_numbers(text: str, columns: list[Column]) -> str:
    plain, unmasked = masked(text)
    plain = re.sub(r"[$£€](?=\d)|(?<=\d)[,_](?=\d{3}\b)", "", plain)
    plain = re.sub(r"\b(\d+),(\d{1,2})\b(?![^[(]*[])])", r"\1.\2", plain)
    plain = re.sub(r"\b([\d.]+\d|\d)k\b", r"\1e3", plain)

    def percent(found: re.Match[str]) -> str:
        """A share, unless the column before it runs to larger numbers."""
        before = unmasked(plain[: found.start()])
        column = max(columns, key=lambda each: before.rfind(each.name))
        is_share = column.high <= 2 or column.categories or column.name not in before
        return wording.with_fractions(found[0]) if is_share else found[1]

    return unmasked(re.sub(r"(\d+\.?\d*|\.\d+) ?%(?!in%)", percent, plain))


def _with_subject(text: str, target: Column, names: dict[str, str]) -> str:
    """`risk`, or the target's bare name, where the probability of a class is meant."""
    plain, unmasked = masked(text)
    bad = (label for label in target.categories if _key(str(label)) in ("bad", "default", "dead"))
    label = next(bad, affirmative(target))
    if len(target.categories) != 2 or label is None:
        return text
    chance = f"P({name_text(target.name)} == {label_text(label)})"
    unknown = rf"(?:(?:risk|probability|chance|odds) of |P\()(?P<event>{wording.WORD})\)?"
    bare = (
        rf"(?<![(\w]){re.escape(target.name)}(?= (?:increas|decreas|ris|fall|saturat|has |is con))"
    )

    def replaced(found: re.Match[str]) -> str:
        word = _key(unmasked(found["event"] or found[0]))
        is_known = word in names or word in (_key(str(each)) for each in target.categories)
        is_test = re.match(r" ?[=!|]| in\b", plain[found.end() :]) and found["event"]
        return found[0] if is_test or (is_known and word != _key(target.name)) else "⟪"

    subjects = rf"{unknown}|(?:(?:default|mortality|credit) )?{_RISKS}|{bare}"
    return unmasked(re.sub(subjects, replaced, plain, flags=re.I)).replace("⟪", chance)


def _respelt(text: str, names: dict[str, str], labels: dict[str, str], misspelt: list[str]) -> str:
    plain, unmasked = masked(text)

    def respelt(found: re.Match[str]) -> str:
        written = unmasked(found[0])
        word, is_bare = written.strip("`\"'“”‘’"), written == found[0]
        is_value = bool(re.search(r"[=<>] ?$", plain[: found.start()]))
        if is_bare and _key(word) in _VOCABULARY and not (is_value and _key(word) in labels):
            return written
        spelt = {key: name_text(name) for key, name in names.items()}
        quoted = {key: label_text(label) for key, label in labels.items()}
        spelt = quoted | spelt if is_bare or written[0] == "`" else spelt | quoted
        spelt = {each: each for each in _VOCABULARY if is_bare and len(each) > 3} | spelt
        if (key := _key(word) if _key(word) in spelt else _nearest(word, spelt)) is None:
            return written
        if key != _key(word):
            misspelt.append(f"{word!r} looks like a misspelling of {spelt[key].strip('`')}.")
        return spelt[key]

    return re.sub(rf"(?<![\w.]){wording.WORD}(?<!\.)", respelt, plain)


def _without_units(text: str, names: dict[str, str]) -> str:
    plain, unmasked = masked(text)

    def kept(found: re.Match[str]) -> str:
        return found[0] if _key(found[1]) in (*names, *_VOCABULARY) else ""

    unit = r"(?<=\d) ?(?!e[-+]?\d)([^\W\d]+)(?:/\w+(?:\^\d)?| old\b)?"
    return unmasked(re.sub(unit + r"(?= |,|$)", kept, plain))


def _with_plain_verbs(text: str) -> str:
    plain, unmasked = masked(text)
    for pattern, replacement in _HEDGED_TRENDS.items():
        plain = re.sub(pattern, replacement, plain)
    return unmasked(plain)


def _with_tolerance(text: str) -> str:
    if found := re.search(r"(?:about|around|roughly|approximately|≈) ?(-?\d*\.?\d+)$", text):
        return text if "P(" in text else f"{text} within {abs(float(found[1])) / 10 or 1:.2g}"
    return f"{text} within 0.05" if re.search(r"has parity across \S+$", text) else text
