"""From a rule's text to a tree that is bound to a table, and can be evaluated."""
