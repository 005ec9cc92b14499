"""One HTML file for the person who has to sign a model off."""
