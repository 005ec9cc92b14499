"""The thesis's experiments, behind `handrail reproduce`. They use only the public interface."""
