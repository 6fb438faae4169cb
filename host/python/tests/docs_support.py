"""The manual's fenced blocks, and a reader who pastes them."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support import ROOT, from_environment

FENCED = re.compile(r"^( *)(```+|~~~+)(.*)\n((?s:.*?))^\1\2$", re.MULTILINE)


class Example(NamedTuple):
    """A block, or one command of a block for the shell."""

    page: Path
    line: int
    language: str
    text: str
    output: str | None = None


def examples(page):
    source = page.read_text()
    assert not re.search("```|~~~", FENCED.sub("", source)), f"{page} has a stray fence"
    for block in FENCED.finditer(source):
        indent, _, language, text = block.groups()
        line = source.count("\n", 0, block.start(4)) + 1
        text = re.sub(f"(?m)^{indent}", "", text)
        if language == "sh":
            found = re.finditer(r"(?m)^([^#\n](?:.*\\\n)*.*)", text)
        elif language == "console":
            assert text.startswith("$ "), f"{page}:{line} shows output without its command"
            found = re.finditer(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text)
        else:
            yield Example(page, line, language, text)
            continue
        for it in found:
            yield Example(page, line + text.count("\n", 0, it.start()), "sh", *it.groups())


def assert_shown(actual, shown):
    """In the manual, `…` stands for any text."""
    pattern = ".*".join(map(re.escape, shown.strip().split("…")))
    assert re.fullmatch(pattern, actual.strip(), re.DOTALL), f"{actual}\nis shown as\n{shown}"


class Reader:
    """Follows one page in the current folder, with one shell and one Python."""

    def __init__(self, scratch, names):
        (scratch / "tensormill").symlink_to(from_environment("TENSORMILL_COMMAND").absolute())
        folders = [scratch, Path(sys.executable).parent, os.environ["PATH"]]
        self.variables = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
        self.names, self._state = names, scratch / "variables"

    def follow(self, example):
        ways = {
            "sh": self._sh,
            "python": self._python,
            "toml": self._toml,
            "rust": self._excerpt,
            "c": self._excerpt,
        }
        assert example.language in ways, "nothing runs such a block, and it is not exempt"
        ways[example.language](example)

    def shell(self, command):
        """What it prints. Its variables and its folder hold for the next one."""
        # On its own, -e lets a failure before `&&` pass.
        script = f'{command}\ntest $? = 0\nenv -0 > "$0"'
        done = subprocess.run(
            ["bash", "-aeo", "pipefail", "-c", script, self._state],
            check=False,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stdout
        self.variables = dict(it.split("=", 1) for it in self._state.read_text().split("\0")[:-1])
        os.chdir(self.variables["PWD"])
        return done.stdout

    def _sh(self, example):
        # That is how a session shows a file that the reader is to write.
        shown = re.fullmatch(r"cat (\S+)", example.text)
        if shown and example.output and not Path(shown[1]).exists():
            Path(shown[1]).write_text(example.output)
            return
        printed = self.shell(example.text)
        if example.output is not None:
            assert_shown(printed, example.output)

    def _python(self, example):
        """The comment after a `print` is what that prints."""
        source, printed = "\n" * (example.line - 1) + example.text, {}

        def record(*values):
            printed[sys._getframe(1).f_lineno] = " ".join(map(str, values))

        self.names["print"] = record
        exec(compile(source, example.page, "exec"), self.names)  # noqa: S102
        for number, line in enumerate(source.splitlines(), 1):
            if shown := re.fullmatch(r" *print\(.*\)  # (.*)", line):
                assert_shown(printed[number], shown[1])

    def _toml(self, example):
        """It is used at once, and saved under its usual name for the rest of the page."""
        if named := re.match(r"# (\w+\.toml)\n", example.text):
            # The page's own commands use it.
            Path(named[1]).write_text(example.text)
            return
        if "[[case]]" in example.text:
            file, use = "suite.toml", "eval components/built/clip.wasm --suite suite.toml --update"
        elif "[[group]]" in example.text:
            file, use = "graph.toml", "graph batches stations --recipe graph.toml --steps 2"
        else:
            file, use = "recipe.toml", 'batches "$DATA"/pusht/*.zarr --recipe recipe.toml'
        Path(file).write_text(example.text)
        self.shell(f"tensormill {use} --strict")

    def _excerpt(self, example):
        """It is cut from a program that the tests compile, with `// …` where lines are left out."""

        def unindented(text):
            return re.sub(r"(?m)^ +", "", f"\n{text}")

        pieces = unindented(example.text).split("\n// …")
        excerpt = re.compile(".*".join(map(re.escape, pieces)), re.DOTALL)
        programs = ROOT.glob("host/*/examples/*")
        assert any(excerpt.search(unindented(it.read_text())) for it in programs), (
            "it is no excerpt of a program in host/*/examples"
        )
