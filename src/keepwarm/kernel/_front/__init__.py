"""From Python's syntax tree to the IR. Types are found on the way, by running over the tree."""
