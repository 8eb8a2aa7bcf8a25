"""Each guide is followed as it is written.

A block whose first line is `# NAME` is that file. A command's comment is some of what it prints. A command that ends in
`&` is a server, which is given a free port.
"""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from examples.pages import ROOT, all_blocks
from legacy.launching import HEADRACE, PYTHON, launch

PROGRAMS = {"headrace": HEADRACE, "python": PYTHON, "curl": ["curl", "--noproxy", "*"]}


class Reader:
    def __init__(self, folder, servers):
        self.folder, self.servers, self.address, self.checked = folder, servers, None, 0

    def type(self, line):
        command, _, expected = line.partition("  # ")
        program, *words = shlex.split(command)
        if program == "curl":
            if not shutil.which("curl"):
                pytest.skip("needs curl")
            words = [word.replace("localhost:8000", self.address) for word in words]
        if words[-1] == "&":
            self._serve([*PROGRAMS[program], *words[:-1], "--port", "0"])
        elif program != "pip":  # the tests have every extra, and test_manual.py checks their names
            status, output, errors = launch(self.folder, *PROGRAMS[program], *words)
            assert status == 0, errors
            assert expected in (errors if words[0] == "caffe" else output)
            self.checked += bool(expected)

    def _serve(self, command):
        server = self.servers.enter_context(subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE))
        self.servers.callback(server.terminate)
        self.address = server.stdout.readline().decode().partition("http://")[2].strip()
        assert self.address.startswith("127.0.0.1:")


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
def test_a_guide(page, tmp_path):
    with ExitStack() as servers:
        reader = Reader(tmp_path, servers)
        for language, text in all_blocks(page):
            if language == "sh":
                for line in text.replace("\\\n", " ").splitlines():
                    reader.type(line)
            else:
                (tmp_path / re.match(r"# (\S+)\n", text)[1]).write_text(text, "utf-8")
    assert reader.checked
