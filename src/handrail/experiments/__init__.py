"""The thesis's experiments, behind `handrail reproduce`. They use only the public interface."""

from collections.abc import Callable

import pandas as pd

from handrail.experiments import applications, approximation, classes, ranges
from handrail.experiments.common import Result

TOYS: dict[str, Callable[[], Result]] = {
    "narrow-band": ranges.narrow_band,
    "three-classes": classes.three_classes,
    "same-sign": ranges.same_sign,
    "two-modes": ranges.two_modes,
    "fair-hiring": classes.fair_hiring,
    "noisy-cosine": ranges.noisy_cosine,
    "cubic": approximation.cubic,
    "error-bound": approximation.error_bound,
}
# Each with the columns that it needs, and where to get them.
APPLICATIONS: dict[str, tuple[Callable[[pd.DataFrame], Result], list[str], str]] = {
    "recidivism": (
        applications.recidivism,
        applications.COMPAS_COLUMNS,
        "compas-scores-two-years.csv, from https://github.com/propublica/compas-analysis",
    ),
    "clinical": (
        applications.clinical,
        applications.ICU_COLUMNS,
        f"hourly rows with the columns {', '.join(applications.ICU_COLUMNS)}, such as you can "
        "extract from the open demo at https://physionet.org/content/mimic-iv-demo/",
    ),
}
