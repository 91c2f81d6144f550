"""Checks a plan step by step. Takes the domain, the problem, the plan and the planner's output."""

import sys
from pathlib import Path

from pyperplan import grounding
from pyperplan.pddl.parser import Parser

domain, problem, plan, output = sys.argv[1:]
if "Plan length" not in Path(output).read_text():
    sys.exit()  # no plan is claimed, so there is nothing to judge
if not Path(plan).exists():
    sys.exit("The planner claims a plan, but wrote none.")

parser = Parser(domain, problem)
task = grounding.ground(parser.parse_problem(parser.parse_domain()))
actions = {action.name: action for action in task.operators}
state = task.initial_state
for number, step in enumerate(Path(plan).read_text().splitlines(), start=1):
    if step not in actions or not actions[step].applicable(state):
        sys.exit(f"Step {number}, {step}, is not possible.")
    state = actions[step].apply(state)
if not task.goal_reached(state):
    sys.exit("The plan does not reach the goal.")
