"""The findings of a run or of a group of seeds, as plain entries and in words."""

import os
import shlex
import textwrap
from collections.abc import Sequence
from typing import Any

from agents.diagnosis.case import Case
from agents.diagnosis.rules import RULES, findings
from agents.errors import UsageError
from agents.results.runs import read_runs

Entry = dict[str, Any]


def diagnose_run(run: str | os.PathLike[str]) -> list[Entry]:
    """The findings of a run folder or of a group of seeds, worst first. A healthy one has none.

    Each has `finding`, `evidence`, `advice`, and in `set` the config keys to try.
    """
    return entries(cases_in(run))


def cases_in(folder: str | os.PathLike[str]) -> list[Case]:
    """Those that are long enough to judge."""
    cases = [Case.of(run) for run in read_runs(folder)]
    if len({(x.run.algorithm, repr(x.config.get("environment"))) for x in cases}) > 1:
        raise UsageError(f"{folder} holds runs of several agents or tasks. Name one, or its seeds.")
    if not (judged := [case for case in cases if not case.why_not_judged]):
        raise UsageError(f"{folder} is {cases[0].why_not_judged}.")
    return judged


def entries(cases: Sequence[Case]) -> list[Entry]:
    """In a group, each has the figures of the first seed that shows it, and lists all `seeds`."""
    of_each, listed = [findings(case) for case in cases], []
    for name in RULES:
        if not (shown := [i for i, found in enumerate(of_each) if name in found]):
            continue
        first, seeds = of_each[shown[0]][name], [cases[i].run.seed for i in shown]
        entry: Entry = {"finding": name, "evidence": first.evidence, "advice": first.advice}
        entry["set"] = first.keys
        if len(cases) > 1:
            which = f"In {len(seeds)} of {len(cases)} seeds ({', '.join(map(str, seeds))})."
            entry |= {"evidence": f"{which} Seed {seeds[0]}: {first.evidence}", "seeds": seeds}
        listed.append(entry)
    return listed


def in_words(found: Sequence[Entry]) -> list[str]:
    lines = []
    for entry in found:
        text = f"{entry['finding']}: {entry['evidence']} {entry['advice']}"
        lines += textwrap.wrap(text, 100, subsequent_indent="  ", break_on_hyphens=False)
        if flags := [f"--set {shlex.quote(f'{k}={x}')}" for k, x in entry["set"].items()]:
            lines.append(f"  Try: {' '.join(flags)}")
    return lines or ["The diagnosis found nothing wrong."]


def closing_words(cases: Sequence[Case]) -> list[str]:
    """What a run or a group ends with."""
    if not (judged := [case for case in cases if not case.why_not_judged]):
        return [f"The run is {case.why_not_judged}." for case in cases[:1]]
    return in_words(entries(judged))
