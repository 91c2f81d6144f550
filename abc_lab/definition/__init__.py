"""What to run: instances, groups, configurations, limits and the plan."""
