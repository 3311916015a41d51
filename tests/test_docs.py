"""Every `sh` and `python` block of the manual runs, in page order. A block with a title is a file."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from rltorch.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(sh|python|csv)(?: title="(.+)")?\n((?s:.*?))^```', re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, monkeypatch, capsys):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    monkeypatch.syspath_prepend(Path.cwd())
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                monkeypatch.setattr(sys, "argv", shlex.split(line.replace("python train.py", "rltorch"), comments=True))
                main()
                printed = capsys.readouterr()
                assert ("Policy: " if "export" in line else "mean [95% interval]") in printed.out
                assert "eagerly" not in printed.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
