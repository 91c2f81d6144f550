"""Scores, significance, ranking, wrong answers and regressions."""
