"""Networks: functions of weights and inputs, which know nothing of priors or data."""
