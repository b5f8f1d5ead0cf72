"""The command on a terminal: the shell, progress and colour. Also `graph`, help, and where errors point."""

import os
import pty
import select
import signal
import termios
import tty
from pathlib import Path

import pytest

from jobs import eventually

UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


class Terminal:
    def __init__(self, *args, **environment):
        self.pid, self.device = pty.fork()
        if self.pid == 0:
            inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
            settings = {"TERM": "xterm", "DELTAIC_HISTORY": str(Path("history").resolve()), **environment}
            os.execvpe("deltaic", ["deltaic", *args], {**inherited, **settings})
        self.unread = b""

    def expect(self, text):
        """What was shown up to that text."""
        while text.encode() not in self.unread:
            assert select.select([self.device], [], [], 60)[0], self.unread
            self.unread += os.read(self.device, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def type(self, keys, prompt="deltaic> "):
        if prompt:
            self.expect(prompt)
            # The editor takes over the terminal after it has shown its prompt.
            eventually(lambda: not termios.tcgetattr(self.device)[tty.LFLAG] & termios.ICANON)
        os.write(self.device, keys.encode())

    def leave(self):
        self.type(CTRL_D)
        assert os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]) == 0

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        if failure:
            os.kill(self.pid, signal.SIGKILL)
        os.close(self.device)


pytestmark = pytest.mark.filterwarnings("ignore:.*forkpty:DeprecationWarning")


def test_the_shell_edits_lines_joins_them_and_remembers():
    with Terminal("sql", "--format", "csv") as shell:
        shell.type("SELECT length('é;\n")
        shell.type("') * 1000 AS n -- not yet;\n", "... ")
        shell.type("; -- now\n", "... ")
        shell.expect("3000")
        shell.type("SELECT oops\n")
        shell.type(CTRL_C, "... ")
        shell.type(f"SELECT 6 * 7;{LEFT}11\n")
        shell.expect("4266")
        shell.leave()
    with Terminal("sql", "--format", "csv") as shell:
        shell.type(f"{UP}{UP}\n")
        shell.expect("3000")
        shell.leave()


def test_tab_completes_names_columns_keywords_and_commands(cli):
    cli("sql", """CREATE TABLE orders AS SELECT 4200 AS "unit price", 1 AS amount; CREATE TABLE order_lines (n INT)""")
    with Terminal("sql", "--format", "csv") as shell:
        shell.type("SELE\t o.uni\t + amo\t FROM ord\t\t")
        shell.expect("order_lines  orders")
        shell.type("s o;\n", prompt=None)
        shell.expect("4201")
        shell.type(".sch\t orders\n")
        assert "order_lines" not in shell.expect("CREATE TABLE orders (")
        shell.leave()


def test_the_shell_reads_files_times_statements_and_names_a_wrong_command():
    Path("my script.sql").write_text("CREATE VIEW v AS SELECT 6 * 7 AS n;\nFROM v;")
    with Terminal("sql") as shell:
        shell.expect("there is no store in .deltaic")
        shell.type(".timer on\n")
        shell.type(".read 'my script.sql'\n")
        shell.expect("42")
        shell.expect("Time: 0.")
        shell.type(".schema\n")
        shell.expect("CREATE VIEW v AS SELECT")
        shell.type(".shcema\n")
        shell.expect("there is no command .shcema")
        shell.leave()


def test_long_results_and_the_status_fit_the_terminal(cli):
    cli("sql", f"CREATE MATERIALIZED VIEW {'long_' * 20} AS SELECT 1")
    wide = ", ".join(f"repeat('x', 200) AS c{i}" for i in range(30))
    with Terminal("sql") as shell:
        termios.tcsetwinsize(shell.device, (24, 80))
        shell.type(f"SELECT i * 1000000007 AS n, {wide} FROM range(5000) t(i);\n")
        lines = shell.expect("(40 of 5000 rows, 5 of 31 columns)").splitlines()[-43:]
        assert [line.split()[0] for line in lines[21:24]] == ["19000000133", "·", "4980000034860"]
        shell.type(".status\n")
        lines += shell.expect("(1 row)").splitlines()[-3:]
        assert "…" in lines[-1]
        assert lines[-1].endswith("current")
        assert max(map(len, lines)) <= 80
        shell.type(".maxrows 0\n")
        shell.type("FROM range(50);\n")
        shell.expect("(50 rows)")
        shell.leave()


def test_the_shell_runs_nothing_inside_a_comment_of_several_lines():
    with Terminal("sql", "--format", "csv") as shell:
        shell.type("CREATE TABLE t AS SELECT 6 * 700 AS n; /*\n")
        shell.type("DROP TABLE t;\n", "... ")
        shell.type("*/ FROM t;\n", "... ")
        shell.expect("4200")
        shell.leave()


def test_a_long_build_shows_progress_and_ctrl_c_stops_only_that(cli):
    cli("sql", "CREATE TABLE t AS FROM range(300000)")
    with Terminal("sql") as shell:
        shell.type("CREATE MATERIALIZED VIEW slow AS SELECT sum(hash(a.range, b.range) % 2) FROM t a, t b;\n")
        shell.expect("slow: ")
        shell.expect("rows read")
        shell.type(CTRL_C, prompt=None)
        shell.expect("interrupted")
        shell.type(".graph\n")
        shell.expect("t (table)")
        shell.leave()


@pytest.mark.parametrize(("no_color", "is_red"), [("", True), ("1", False)])
def test_errors_are_red_unless_no_color_is_set(no_color, is_red):
    with Terminal("sql", "FROM nowhere", NO_COLOR=no_color) as terminal:
        assert ("\x1b[" in terminal.expect("nowhere")) == is_red


@pytest.mark.parametrize(
    "command",
    [
        ("sql", "SELECT n,\n  wrong FROM t"),
        ("sql", "CREATE MATERIALIZED VIEW v AS SELECT n,\n  wrong FROM t"),
        ("sql", "CREATE SINK k FROM t\n  wrong 'out.csv'"),
        ("--from", "t.csv", "SELECT n,\n  wrong FROM t"),
        ("--from", "t.csv", "--follow", "SELECT n,\n  wrong FROM t"),
    ],
)
def test_errors_point_into_the_query(cli, command):
    Path("t.csv").write_text("n\n1\n")
    cli("sql", "CREATE TABLE t (n INT)")
    line, mark = cli(*command, status=1).stderr.splitlines()[-2:]
    assert line.startswith("LINE 2:")
    assert line[mark.index("^") :].startswith("wrong")


def test_graph_as_text_and_as_mermaid(cli):
    cli(
        "sql",
        """CREATE TABLE a (n INT); CREATE TABLE "b<x>" (n INT);
                  CREATE MATERIALIZED VIEW v AS FROM a JOIN "b<x>" USING (n);
                  CREATE SINK k FROM v TO 'out.csv'; INSERT INTO a VALUES (1)""",
    )
    assert (
        cli("graph").stdout
        == "a (table)\n└─ v (materialized view, stale)\n   └─ k (sink, stale)\nb<x> (table)\n└─ v (see above)\n"
    )
    mermaid = cli("graph", "--mermaid").stdout.splitlines()
    assert mermaid[:3] == ["flowchart LR", '  n0["a<br>table"]', '  n1["b#60;x#62;<br>table"]']
    assert [line for line in mermaid if "-->" in line] == ["  n0 --> n2", "  n1 --> n2", "  n2 --> n3"]


@pytest.mark.parametrize("command", ["sql", "run", "map", "status", "graph", "serve"])
def test_each_command_has_examples(cli, command):
    assert f"Examples:\n  deltaic {command} " in cli(command, "--help").stdout
