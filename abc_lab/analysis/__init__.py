"""What the judged runs amount to: scores, tests, rankings, races, regressions and selections.

It takes `results.judge.Runs` and returns data with notes; `Results` offers it, and `report` draws
it. Start with `scores`, then `comparison`. `significance` has the tests themselves, on arrays, and
docs/methods.md defines them.
"""
