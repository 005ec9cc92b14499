"""Settings of the thesis's two output-constrained priors."""

from __future__ import annotations

from dataclasses import dataclass

from handrail.errors import require_between, require_choice, require_count


@dataclass(frozen=True, kw_only=True)
class Conditional:
    """The conditional prior, COCP (thesis, section 2.2): each rule is a factor of the density.

    The data's pull grows with its rows. So beyond 1,500 rows the defaults of `points` (192, up to
    1,024), `gamma` and `concentration` (300) grow in proportion.

    Args:
        points: Points at which each rule is evaluated. Its factor is their average.
        placement: ``"informed"`` mixes training rows moved into the region, its edge, spread-out
            points and counterexamples found in warm-up. ``"uniform"`` is the thesis's.
        margin: How far a side that a rule leaves open extends past the data, in data ranges.
        penalty: ``"slope"`` keeps its gradient however far a rule is broken. ``"thesis"`` is
            eqs. 2.12 and 2.13 for ranges, and a Dirichlet factor for each permitted class.
        gamma: The strength of rules on a number: log density lost per standard deviation of the
            target by which the rule is broken on average. By default 2,500, or the
            thesis's 10,000 with its penalty.
        concentration: The Dirichlet's c for permitted classes; forbidden ones have 1.
    """

    points: int | None = None
    placement: str = "informed"
    margin: float = 0.1
    penalty: str = "slope"
    gamma: float | None = None
    concentration: float | None = None

    def __post_init__(self) -> None:
        if self.points is not None:
            require_count("points", self.points)
        require_choice("placement", self.placement, ["informed", "uniform"])
        require_choice("penalty", self.penalty, ["slope", "thesis"])
        if self.gamma is not None:
            require_between("gamma", self.gamma)
        if self.concentration is not None:
            require_between("concentration", self.concentration, 1)
        if self.margin != 0:
            require_between("margin", self.margin)


@dataclass(frozen=True, kw_only=True)
class Variational(Conditional):
    """The variational prior, VOCP (thesis, section 2.3): a Gaussian learnt from the rules alone.

    It takes range, class, Gaussian and probabilistic rules. Others stay conditional.

    Args:
        objective: ``"sampled"`` holds the network's own draws to the rules. ``"linearised"`` is
            the thesis's eqs. 2.17 to 2.24, which an optimiser can satisfy with wide weights on
            units that are dead at the mean, though the draws then break the rule.
        steps: Gradient steps.
        learning_rate: The optimiser's.
        optimizer: ``"adam"``, or the thesis's ``"adagrad"``.
        anchor: The weight of the KL divergence from the plain prior, which keeps the result
            wide enough to learn from data. The thesis has 0, and stops early instead.
        shrink: The learnt standard deviations are divided by this. The thesis's fairness runs
            use 30 to 40.
        conditional: Whether fits to data also get the conditional prior's penalties. The thesis
            has none, and data can then pull the posterior off the rules, even far from any row.
        initial_mean: None starts the means as a network usually starts. A number starts them at
            a draw from the plain prior plus that number, as the thesis's runs do. A Gaussian
            settles on one way to obey a rule, such as above a band or below it, and the start
            picks which.
    """

    objective: str = "sampled"
    steps: int = 2500
    learning_rate: float = 0.02
    optimizer: str = "adam"
    anchor: float = 1.0
    shrink: float = 1.0
    conditional: bool = True
    initial_mean: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("objective", self.objective, ["sampled", "linearised"])
        require_count("steps", self.steps)
        require_between("learning_rate", self.learning_rate)
        require_choice("optimizer", self.optimizer, ["adam", "adagrad"])
        require_between("shrink", self.shrink)
        if self.initial_mean is not None:
            require_between("initial_mean", self.initial_mean, -1e6, 1e6)
        if self.anchor != 0:
            require_between("anchor", self.anchor)


def sized_for(settings: Conditional, rows: float) -> tuple[int, float, float]:
    """`points`, `gamma` and `concentration`, with defaults worked out."""
    growth = max(1.0, rows / 1500)
    return (
        settings.points or min(round(192 * growth), 1024),
        settings.gamma or growth * (10_000.0 if settings.penalty == "thesis" else 2_500.0),
        settings.concentration or growth * 300.0,
    )
