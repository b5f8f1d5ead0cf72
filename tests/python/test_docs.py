"""The examples in the README and the docs run, and print what the page says."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language):
    """Each block in this language, with the `text` block right after it if there is one."""
    pattern = rf"^```{language}\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if examples(page, language)], ids=lambda p: p.name)


@pages_with("python")
def test_python_examples(page, capsys, in_process):
    names = {}
    for code, output in examples(page, "python"):
        exec(compile(code, str(page), "exec"), names)
        assert capsys.readouterr().out == output
    if "store" in names:
        names["store"].close()


@pages_with("sh")
def test_shell_examples(page):
    for code, output in examples(page, "sh"):
        done = subprocess.run(["sh", "-ec", code], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert not output or done.stdout == output


@pages_with("py")
def test_pipeline_examples(page, cli):
    cli("demo", ".")
    for code, _ in examples(page, "py"):
        Path("example.py").write_text(code)
        assert len(cli("run", "example.py").stdout.splitlines()) >= code.count("@step")


def test_cpp_examples_are_the_files_that_are_built():
    shown = {code for code, _ in examples(ROOT / "docs/cpp.md", "cpp")}
    assert shown == {file.read_text() for file in (ROOT / "examples").glob("*.cpp")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
