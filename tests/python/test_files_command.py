"""`deltaic map`, which runs a program on each new or changed file."""

from pathlib import Path

import pytest

import deltaic


@pytest.fixture(autouse=True)
def folder():
    Path("data").mkdir()
    Path("data/a").write_text("one")
    Path("data/b").write_text("one two")


def run_map(cli, command, *flags, status=0):
    done = cli("map", "data", "--name", "out", "--exec", command, *flags, status=status)
    if status != 0:
        return done.stderr
    with deltaic.open(".deltaic", read_only=True) as store:
        return done.stderr, sorted(store.read_dataset("out").select("file.path", "output", "status").fetchall())


def test_map_passes_names_as_arguments(cli):
    name = "-n $(touch oops); 'x' {}"
    Path("data", name).write_text("odd")
    rows = [(name, "odd", 0), ("a", "one", 0), ("b", "one two", 0)]
    assert run_map(cli, "cat {}", "--jobs", "2") == (f"out [{'#' * 24}] 3 done, 0 reused, 0 failed of 3\n", rows)
    assert "0 done, 3 reused" in run_map(cli, "cat  '{}'")[0]
    assert not Path("oops").exists()
    for command, message in [
        ("sh -c 'cat {}'", "needs {} outside quotes"),
        ("cat {} | wc", "has a bare |"),
        ("cat '{}", "quote that does not end"),
        ("no-such-program {}", "cannot start no-such-program"),
    ]:
        assert message in run_map(cli, command, status=1)
    run_map(cli, "cat {}", "--jobs", "0", status=2)


def test_map_stores_the_status_and_retries(cli):
    Path("data/c").write_text("die")
    command = """sh -c 'if grep -q die "$1"; then kill -9 $$; fi; grep two "$1"' sh {}"""
    messages, rows = run_map(cli, command)
    assert rows == [("a", "", 1), ("b", "one two\n", 0)]
    assert "status is not 0 for 1" in messages and "1 record is missing" in messages
    assert "the command died: Killed" in cli("sql", "--format", "csv", "FROM rejects('out')").stdout
    assert "0 done, 3 reused" in run_map(cli, command)[0]
    assert "1 done, 1 reused, 1 failed" in run_map(cli, command, "--retry")[0]


def test_ctrl_c_keeps_what_map_has_finished(cli):
    command = """sh -c 'if [ -e stop ] && grep -q two "$1"; then kill -INT $PPID; exec sleep 60; fi' sh {}"""
    Path("stop").touch()
    assert "interrupted" in run_map(cli, command, status=1)
    Path("stop").unlink()
    assert "1 done, 1 reused" in run_map(cli, command)[0]
