"""`louver predict`."""

import sys
from pathlib import Path

import click

from louver.cli.job_options import FILE, UNUSED_HOME
from louver.cli.printing import notice, printable

_AT_ONCE = 50_000
# In this many rows, a column with no known label is a mistake and not chance.
_TELLING = 20


@click.command("predict")
@click.argument("model", type=FILE)
@click.argument("file", metavar="FILE.csv", type=FILE)
@click.option("--scores", is_flag=True, help="Print each class's chance too, after the label and a tab.")
@UNUSED_HOME
def command(model: Path, file: Path, scores: bool) -> None:
    """Print one predicted label for each row of a CSV file. It needs no policy, and costs nothing."""
    from louver.training.encoding import Category
    from louver.training.files import read_columns
    from louver.training.model import load

    loaded = load(model)
    table = read_columns(file, loaded.encoding.columns)
    for column in loaded.encoding.columns if len(table) >= _TELLING else ():
        if isinstance(column, Category) and column.labels and column.positions(table[column.name]).max() < 0:
            known = ", ".join(column.labels[:5])
            notice(f"notice: no value of column {column.name} is one that the model knows, such as {known}")
    shown = [printable(label) for label in loaded.classes]
    for start in range(0, len(table), _AT_ONCE):
        found = loaded.scores(loaded.encoding.encode(table[start : start + _AT_ONCE]))
        lines = [shown[top] for top in found.argmax(axis=1)] if shown else [f"{n:.12g}" for n in found[:, 0]]
        if scores and shown:
            lines = [
                "\t".join([line, *(f"{n:.6g}" for n in row)]) for line, row in zip(lines, found, strict=True)
            ]
        sys.stdout.write("\n".join(lines) + "\n")
    sys.stdout.flush()
