"""Runs the manual's examples as a reader would type them, on servers of our own in place of theirs."""

import json
import os
import re
import subprocess
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from functools import reduce
from pathlib import Path
from typing import Any, Final, Self
from unittest.mock import patch

import structlog
import yaml
from click.testing import CliRunner

from louver.cli import main
from testbed.gateway import Served, environment
from testbed.postgres import program

ROOT: Final = Path(__file__).parents[1]
PAGES: Final = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]

# Where in a policy the examples belong that begin with these keys.
_PLACES: Final = {
    "inputs": ["models", "credit"],
    "smoothing": ["models", "credit"],
    "tables": ["sources", "shop"],
    "joint": ["sources", "hospitals"],
}

# After a reader's own names are put in, an example may call only this machine, and not at a usual port.
_ELSEWHERE: Final = re.compile(r"://(?![^/\s]*\b(?:127\.0\.0\.1|localhost):\d{5}\b)\S+")
_LOUVER: Final = re.compile(r"((?:\w+=\S+ )*)louver (.*?)(?: < (\S+))?(?: > (\S+))?(?: +#.*)?")


def blocks(page: str | Path, *languages: str) -> list[str]:
    """`page` is a file, or the name of one in docs/."""
    path = page if isinstance(page, Path) else ROOT / "docs" / f"{page}.md"
    found = re.findall(r"^```(\w*)\n(.*?)^```$", path.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def scripts(page: str | Path) -> list[list[str]]:
    """The commands of each block that has some, without prompts and without what they print."""
    found = []
    for text in blocks(page, "", "sh", "console"):
        lines = text.replace("\\\n", " ").splitlines()
        if text.startswith("$ "):
            found.append([line.removeprefix("$ ") for line in lines if line.startswith("$ ")])
        elif text in blocks(page, "sh") or any(line.startswith("louver ") for line in lines):
            found.append([line for line in lines if line and not line.startswith("#")])
    return found


def policies(page: str) -> Iterator[str]:
    """Its YAML examples, each as a part of a policy."""
    for text in blocks(page, "yaml"):
        text = textwrap.dedent(text)
        for key in reversed(_PLACES.get(text.partition(":")[0], [])):
            text = f"{key}:\n{textwrap.indent(text, '  ')}"
        yield text


def commands(page: str | Path) -> list[str]:
    return [line for script in scripts(page) for line in script]


def merged(first: Any, second: Any) -> Any:
    """Two parts of a policy as one."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: merged(first.get(key), value) for key, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):
        return first + [item for item in second if item not in first]
    return second


class Terminal:
    """A reader's folder and variables. `names` has what they would type in place of the manual's words.

    `louver` runs in this process, which saves a second each time. `louver serve` goes on in the background.
    """

    def __init__(self, folder: Path, names: dict[str, str] = {}, **variables: str) -> None:  # noqa: B006
        self.folder, self.names, self._open = folder, dict(names), ExitStack()
        path = f"{program('psql').parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = {"PATH": path, "no_proxy": "127.0.0.1,localhost", **variables}
        folder.mkdir(exist_ok=True)

    def typed(self, text: str) -> str:
        if self.names:
            words = "|".join(map(re.escape, sorted(self.names, key=len, reverse=True)))
            text = re.sub(words, lambda word: self.names[word[0]], text)
        assert not _ELSEWHERE.search(text), f"this example needs a server of the test's own: {text}"
        return text

    def save(self, *parts: str, name: str = "louver.yaml") -> None:
        """One part is saved as it is. Several are merged, with each value kept as text."""
        texts = [self.typed(part) for part in parts]
        whole = reduce(merged, (yaml.load(text, yaml.BaseLoader) for text in texts))
        (self.folder / name).write_text(json.dumps(whole, indent=1) if parts[1:] else texts[0])

    def run(self, *lines: str, status: int = 0) -> str:
        """What the lines print on standard output. Each must end with `status`."""
        return "".join(self._run(self.typed(line), status) for line in lines)

    def execute(self, program: str, names: dict[str, Any]) -> None:
        with chdir(self.folder):
            exec(self.typed(program), names)

    def _run(self, line: str, status: int) -> str:
        if line.startswith("export "):
            self.variables |= self._assigned(line.removeprefix("export "))
            return ""
        if not (found := _LOUVER.fullmatch(line)):
            return self._shell(line, status)
        assignments, arguments, source, target = found.groups()
        words, variables = self._words(arguments), self.variables | self._assigned(assignments)
        if words == ["serve"]:
            self.gateway = self._open.enter_context(Served(self.folder / "louver.yaml", env=variables))
            self.names["http://127.0.0.1:8400"] = self.gateway.url
            self.names |= {f"{before}6543": f"{before}{self.gateway.port}" for before in (".1:", "port=")}
            return ""
        given = (self.folder / source).read_text() if source else ""
        with (
            chdir(self.folder),
            patch.dict(os.environ, environment(variables), clear=True),
            patch("logging.root.handlers", []),
        ):
            done = CliRunner().invoke(main, words, given, catch_exceptions=False)
        structlog.reset_defaults()
        assert done.exit_code == status, f"{line}\n{done.output}"
        if target:
            (self.folder / target).write_text(done.stdout)
        return "" if target else done.stdout

    def _assigned(self, assignments: str) -> dict[str, str]:
        return dict(word.split("=", 1) for word in self._words(assignments))

    def _words(self, text: str) -> list[str]:
        return self._shell(f"set -- {text}\nfor word; do printf '%s\\0' \"$word\"; done", 0).split("\0")[:-1]

    def _shell(self, line: str, status: int) -> str:
        env = environment(self.variables)
        done = subprocess.run(
            ["sh", "-c", line],
            cwd=self.folder,
            env=env,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()
