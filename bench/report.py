"""A run's results as Markdown and as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from enum import Enum

from bench.results import Results
from bench.verdicts import Target

Row = Sequence[str]


def as_markdown(
    results: Results, targets: Sequence[Target], peers: Sequence[str], machine: Mapping[str, str]
) -> str:
    figures = [
        (figure.value, *(_cell(results, figure, peer) for peer in peers))
        for figure in results.figures()
    ]
    verdicts = [
        (
            target.figure.value,
            str(target),
            *map(_number, (verdict.value, verdict.bound)),
            f"{verdict.ratio:.2f}",
            "met" if verdict.met else "**missed**",
        )
        for target in targets
        if (verdict := target.judge(results))
    ]
    sections = (
        _table(("Median", *peers), figures),
        _table(("Measure", "Target", "Postern", "Bound", "Ratio", "Verdict"), verdicts),
        "\n".join(f"- {name}: {value}" for name, value in machine.items()),
        "\n\n".join(f"**SKIPPED** {reason}" for reason in results.skipped),
        "\n\n".join(f"**FAILED** {reason}" for reason in results.failures),
    )
    return "\n\n".join(filter(None, sections))


def as_json(results: Results, targets: Sequence[Target], machine: Mapping[str, str]) -> str:
    document = {
        "machine": machine,
        "figures": {
            figure.name.lower(): {
                "label": figure.value,
                "medians": {peer: results.median(figure, peer) for peer in samples},
                "samples": samples,
            }
            for figure, samples in results.samples.items()
        },
        "targets": {
            target.figure.name.lower(): {"target": str(target), **asdict(verdict)}
            for target in targets
            if (verdict := target.judge(results))
        },
        "skipped": results.skipped,
        "failures": results.failures,
    }
    # JSON has no infinity, so a wait that never ended is null.
    document = json.loads(json.dumps(document), parse_constant=lambda _: None)
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _cell(results: Results, figure: Enum, peer: str) -> str:
    value = results.median(figure, peer)
    if value is None:
        return ""
    if isinstance(results.samples[figure][peer][0], bool):
        return "yes" if value == 1 else "no"
    return _number(value)


def _number(value: float) -> str:
    if value == math.inf:
        return "never"
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def _table(heading: Row, rows: Sequence[Row]) -> str:
    """Padded, so that it reads as well in a terminal. Empty if there are no rows."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(heading, *rows)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in (heading, rule, *rows)
    )
