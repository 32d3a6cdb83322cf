"""Reading and comparing run folders, without TensorFlow.

This is not in `utils`, which a user's own utils.py hides from their scripts.
"""

from agents.results.groups import Group, compare
from agents.results.runs import Run, read_runs
