"""examples/gpt.py, run in this process, which saves the time that it takes to start one."""

import re
import runpy
import sys

import pytest

from tests.support import ROOT

GPT, LINE = str(ROOT / "examples/gpt.py"), "a café, a cab.\n"


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [GPT, *map(str, arguments)])
    runpy.run_path(GPT, run_name="__main__")


def test_the_loss_falls_and_the_sample_follows_the_text(tmp_path, monkeypatch, capsys):
    (tmp_path / "text.txt").write_text(LINE * 20, "utf-8")
    sizes = "--steps=200", "--batch=8", "--context=8", "--width=32", "--layers=1", "--length=25"
    run(monkeypatch, tmp_path / "text.txt", "--prompt", "a café", *sizes)
    report, sample = capsys.readouterr().out.split("\n\n", 1)
    first, *_, last = map(float, re.findall(r"loss (\S+)", report))
    assert first > 1 and last < 0.4
    assert sample.startswith(LINE + "a café")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "text.txt").write_text(LINE, encoding, newline="\r\n")
    assert runpy.run_path(GPT)["read_text"](tmp_path / "text.txt") == LINE


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (LINE.encode("cp1252"), [], "text.txt.*Save it as UTF-8"),
        ("no mark".encode("utf-16-le"), [], "text.txt.*Save it as UTF-8"),
        (b"", [], "text.txt.* has 0 characters"),
        (b"ab" * 50, ["--prompt", "abc"], r"--prompt has \['c'\]"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, content, arguments, message):
    (tmp_path / "text.txt").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        run(monkeypatch, tmp_path / "text.txt", *arguments)
