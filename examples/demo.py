"""Compact a long session, then get back something that was cut. It needs no model and no key.

    python examples/demo.py [FILE]

A scripted agent works on a copy of some of Python's own modules. Its tools really run, so every
result is real output. With FILE, the session is also saved there, for `backfold report`.
"""

import json
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from backfold import Compactor

WINDOW = 32_000
MODULES = ("textwrap", "shlex", "calendar", "optparse", "difflib", "configparser", "pprint", "cmd")
TEST = """\
import unittest
from vendor import shlex, textwrap

class Help(unittest.TestCase):
    def test_help_text_uses_the_wide_terminal(self):
        self.assertEqual(textwrap.TextWrapper().width, 100)

    def test_example_commands_use_double_quotes(self):
        self.assertEqual(shlex.quote("my file"), '"my file"')
"""


class Agent:
    """Keeps a conversation in Chat Completions form, and has four tools."""

    def __init__(self, folder):
        self.folder = folder
        self.messages = [{"role": "system", "content": "You maintain a command-line tool."}]

    def say(self, role, text):
        self.messages.append({"role": role, "content": text})

    def use(self, tool, **arguments):
        id = f"call_{len(self.messages)}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"id": id, "type": "function", "function": function}]
        result = getattr(self, tool)(**arguments)
        self.messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        self.messages.append({"role": "tool", "tool_call_id": id, "content": result})

    def lines(self, path):
        return list(enumerate((self.folder / path).read_text("utf-8").splitlines(), 1))

    def read(self, path, offset, limit):
        return "\n".join(f"{n:6}\t{line}" for n, line in self.lines(path)[offset - 1 :][:limit])

    def grep(self, pattern, path):
        return "\n".join(f"{path}:{n}:{x}" for n, x in self.lines(path) if re.search(pattern, x))

    def edit(self, path, old_string, new_string):
        file = self.folder / path
        before, found, after = file.read_text("utf-8").partition(old_string)
        if not found:
            return "Error: the text to replace was not found."
        file.write_text(before + new_string + after, "utf-8")
        return f"Updated {path}."

    def bash(self, command):
        words = [sys.executable, "-B", *shlex.split(command)[1:]]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        output = (done.stdout + done.stderr).replace(str(self.folder), ".")
        return f"{output}Exit code: {done.returncode}"

    def study(self, module):
        path = f"vendor/{module}.py"
        self.use("grep", pattern="width|wrap|quote", path=path)
        for offset in range(1, len(self.lines(path)), 150):
            self.use("read", path=path, offset=offset, limit=150)


def session():
    with tempfile.TemporaryDirectory() as name:
        folder, library = Path(name).resolve(), Path(sysconfig.get_path("stdlib"))
        (folder / "vendor").mkdir()
        (folder / "test_help.py").write_text(TEST)
        for module in MODULES:
            (folder / f"vendor/{module}.py").write_bytes((library / f"{module}.py").read_bytes())
        agent = Agent(folder)
        agent.say("user", "Wrap help text at 100 columns. Never edit vendor/optparse.py.")
        agent.use("bash", command="python -m unittest test_help")
        for module in MODULES[:4]:
            agent.study(module)
        agent.use(
            "edit", path="vendor/textwrap.py", old_string="width=70,", new_string="width=100,"
        )
        agent.say("assistant", "TextWrapper now defaults to 100 columns.")
        agent.say("user", "Good. See whether other modules assume a width, then fix the quoting.")
        agent.use("bash", command="python -m unittest test_help")
        for module in MODULES[4:]:
            agent.study(module)
        agent.use("grep", pattern="def quote", path="vendor/shlex.py")
        return {"messages": agent.messages}


def main():
    body = session()
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(json.dumps(body))
    with Compactor(window=WINDOW) as compactor:
        prepared = compactor.prepare(body)
        fold = prepared.request["messages"][1]["content"]
        start, _, excerpts = fold.partition("\n## Excerpts")
        live = fold[fold.rindex("## The live request") :]
        print("1. The fold, which stands in for the old messages\n")
        print(
            f"{start}\n[… {excerpts.count(chr(10))} lines of exact excerpts and names …]\n\n{live}"
        )
        print(f"\n\n2. Before and after\n\n{prepared.explain()}")

        query = "def isleap"
        hit = compactor.search(prepared, query)[0]
        print(f"\n\n3. Recall\n\nIs {query!r} in the request? {query in str(prepared.request)}.")
        print(f"A search finds it at {hit.address}, which gives back the original:\n")
        original = compactor.recall(hit.address)
        print(
            "\n".join(
                original[original.rfind("\n", 0, original.index(query)) + 1 :].split("\n")[:3]
            )
        )


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    main()
