"""Rules that the data support and that no rule yet states, for an expert to accept or reject."""
