"""The root finder, against closed forms."""

import numpy as np
from scipy import special

from handrail.utils.roots import rising_roots


def test_roots_are_exact_and_take_few_steps():
    levels, calls = np.linspace(0.001, 0.999, 500), []

    def shortfall(x, rows):
        calls.append(len(x))
        return special.ndtr(x) - levels[rows]

    found = rising_roots(shortfall, np.full(500, -30.0), np.full(500, 10.0))
    np.testing.assert_allclose(found, special.ndtri(levels), rtol=0, atol=1e-11)
    assert sum(calls) < 15 * 500
    alone = rising_roots(
        lambda x, _: special.ndtr(x) - levels[7], np.full(1, -30.0), np.full(1, 10.0)
    )
    assert alone == found[7]


def test_a_jump_is_a_root_and_one_outside_the_bracket_is_its_end():
    jumps = np.array([0.3, -5, 5, 1e-3])
    found = rising_roots(
        lambda x, rows: np.where(x < jumps[rows], -1.0, 2.0), np.zeros(4), np.ones(4)
    )
    np.testing.assert_allclose(found, [0.3, 0, 1, 1e-3], rtol=0, atol=1e-11)
