"""Whether the model does better than a challenger, and by how much."""

from __future__ import annotations

from handrail.evaluation.findings import Finding
from handrail.evaluation.forecasts import Forecasts
from handrail.predictive.scores import RowScores, common_losses

_NEGLIGIBLE = 0.01  # of the model's loss


def compared(check: str, rival: str, scores: RowScores, forecasts: Forecasts) -> Finding:
    """By the rows' paired losses. `rival` is what a sentence calls the challenger."""
    name, (ours, theirs, trivial) = common_losses(forecasts.scores, scores, forecasts.baseline)
    loss, their_loss = forecasts.mean(ours), forecasts.mean(theirs)
    low, high = forecasts.interval(theirs - ours)
    sign, side = (1, "lower") if loss <= their_loss else (-1, "higher")
    near, far = sorted([sign * low, sign * high])
    figures = f"(whose {name} is {their_loss:.4g}, against {loss:.4g})"
    size = (
        f"The model's is {side} by {abs(their_loss - loss):.3g}, with a 95% interval of "
        f"{near:.3g} to {far:.3g}."
    )
    subject = rival[0].upper() + rival[1:]
    if low > 0 and their_loss >= forecasts.mean(trivial):
        text = f"{subject} {figures} learnt nothing here, so it sets no standard."
        return Finding(check, "pass", f"{text} {size}", is_note=True)
    if low > 0:
        return Finding(check, "pass", f"It does better than {rival} {figures}. {size}")
    if high < -_NEGLIGIBLE * abs(loss):
        return Finding(check, "caution", f"It does worse than {rival} {figures}. {size}")
    standing = "slightly better" if high < 0 else "as good, as far as these rows show"
    return Finding(check, "pass", f"{subject} {figures} is {standing}. {size}", is_note=True)
