"""The explorer: a bar of choices, and panes that follow it."""
