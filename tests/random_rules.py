"""Random hard rules, each with plain NumPy that says what it allows."""

import numpy as np
from hypothesis import strategies as st
from support import patients

numbers = st.one_of(
    st.floats(-50, 50).map(lambda v: round(v, 2)), st.sampled_from([0.0, 0.1, 1e6, -1e6])
)
widths = st.sampled_from([1e-6, 0.1, 3.0, 1e4])


@st.composite
def demands(draw):
    a, width, slope = draw(numbers), draw(widths), draw(numbers)
    b = a + width
    return draw(
        st.sampled_from(
            [
                (f"dose >= {a}", lambda X, y: y >= a),
                (f"dose < {a}", lambda X, y: y < a),
                (f"{a} < dose < {b}", lambda X, y: (a < y) & (y < b)),
                (f"dose < {a} or dose > {b}", lambda X, y: (y < a) | (y > b)),
                (f"dose == {a}", lambda X, y: y == a),
                (f"dose in [{a}, {b}]", lambda X, y: (y == a) | (y == b)),
                (f"dose == {a} or dose >= {b}", lambda X, y: (y == a) | (y >= b)),
                (f"dose <= {a} + {slope} * weight", lambda X, y: y <= a + slope * X["weight"]),
                (f"dose * weight - {a} > 0.3", lambda X, y: y * X["weight"] - a > 0.3),
                (f"abs(dose - age) <= {width}", lambda X, y: abs(y - X["age"]) <= width),
                (f"not min(dose, {b}) < {a}", lambda X, y: ~(np.minimum(y, b) < a)),
            ]
        )
    )


@st.composite
def conditions(draw):
    edge = draw(numbers)
    return edge, *draw(
        st.sampled_from(
            [
                ("", lambda X: np.ones(len(X["age"]), bool)),
                (f"if weight <= {edge} then ", lambda X: X["weight"] <= edge),
                (
                    f"if weight > {edge} or pregnant then ",
                    lambda X: (X["weight"] > edge) | X["pregnant"],
                ),
                (
                    f"if weight == {edge} and ward != 'icu' then ",
                    lambda X: (X["weight"] == edge) & (X["ward"] != "icu"),
                ),
            ]
        )
    )


def inputs_near(edges, seed):
    """Ordinary rows, rows exactly on and beside each edge, and rows absurdly far away."""
    X, rng = patients(48, seed)[0], np.random.default_rng(seed)
    X.loc[:15, "weight"] = rng.choice([-1, 1], 16) * 10 ** rng.uniform(2, 30, 16)
    on_edge = rng.choice(edges, 24)
    X.loc[16:39, "weight"] = np.nextafter(on_edge, on_edge + rng.choice([-1, 0, 0, 1], 24))
    X.loc[::5, "age"] = 10**6
    return X
