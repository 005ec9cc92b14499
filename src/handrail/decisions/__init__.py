"""Tools that turn a fitted model's draws into a decision. None of them changes the model."""
