"""A number with heavy-tailed noise."""

from __future__ import annotations

from handrail.families.location_scale import LocationScale
from handrail.predictive.noise import StudentNoise
from handrail.utils.jit import pytree


@pytree
class Student(LocationScale):
    """Student's t with four degrees of freedom, for data with outliers."""

    name = "student"
    description = "for a number with outliers"
    noise_shape = StudentNoise()
    # With v degrees: (v + 1) v / ((v + 3) (v - 2)) for the mean, and 2v / (v + 3) for the scale.
    fisher_information = (10 / 7, 8 / 7)
