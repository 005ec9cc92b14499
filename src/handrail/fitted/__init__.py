"""A fitted model: how it reads rows, predicts, refers, and is saved."""
