"""The `markdown` format, in GitHub's dialect."""

from collections.abc import Iterator
from typing import TextIO

from benchrun.report import layout, notes, overview
from benchrun.report.benches import benches
from benchrun.report.escaping import markdown_block, markdown_text
from benchrun.report.table import Entry, Table
from benchrun.store.run import Run


def write(run: Run, stream: TextIO) -> None:
    stream.write("\n\n".join(filter(None, _blocks(run))) + "\n")


def markdown_table(table: Table) -> str:
    """An untitled column joins the one before it."""
    spans: list[list[int]] = []
    for index, column in enumerate(table.columns):
        if spans and not column.title:
            spans[-1].append(index)
        else:
            spans.append([index])
    columns = [table.columns[span[0]] for span in spans]
    lines = [
        [markdown_text(f"{c.group}: {c.title}" if c.group else c.title) for c in columns],
        ["--:" if column.numeric else ":--" for column in columns],
        *([" ".join(_entry(row[i]) for i in span).strip() for span in spans] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _entry(entry: Entry) -> str:
    text = markdown_text(entry.text) if entry.text else ""
    return f"**{text}**" if text and entry.tone == "bad" else text


def _blocks(run: Run) -> Iterator[str]:
    yield f"# {markdown_text(overview.title(run))}"
    yield markdown_text(overview.tally(run))
    yield "\n".join(f"- **warning:** {markdown_text(problem)}" for problem in run.problems)
    facts = overview.facts(run).items()
    yield "\n".join(f"- **{name}:** {markdown_text(text)}" for name, text in facts)
    tables = []
    for bench in benches(run):
        yield f"## {markdown_text(bench.title)}"
        yield markdown_text(overview.subtitle(bench, run))
        for table in layout.text_tables(bench, by_measure=True):
            tables.append(table)
            yield markdown_table(table)
    yield markdown_text(layout.legend(tables, run.cells))
    for title, found in (("Skipped", notes.skips(run)), ("Warnings", notes.warnings(run))):
        if found:
            yield f"## {title}"
            yield "\n".join(f"- {markdown_text(f'{n.subject}: {n.text}')}" for n in found)
    if failures := notes.failures(run):
        yield "## Failures"
    for failure in failures:
        yield f"### {markdown_text(failure.headline)}"
        yield "\n".join(f"- {markdown_text(name)}" for name in failure.names)
        yield markdown_block("\n\n".join(filter(None, (failure.message, failure.stack))))
        if failure.rerun:
            yield markdown_block(failure.rerun, "sh")
