"""What the command writes, where it refuses to write, and how its process starts and ends."""

import csv
import io
import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest

import survroc as sr
from survroc._cli.main import main
from tests.cli.test_cli import GBSG, invoke, refusal, rows, succeed
from tests.io.test_tables import CLEAN

OPTIONS = "--time time --event event --score score --at 6"
COMMAND = [sys.executable, "-m", "survroc"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("cohort.csv")
    path.write_text(CLEAN)
    return path


def named(name):
    """A command line's options and its input, for a score with this name."""
    options = f"- --time time --event event --score={shlex.quote(name)} --at 6"
    return options, CLEAN.replace("score", '"' + name.replace('"', '""') + '"')


@pytest.mark.parametrize(("name", "form"), [("a.csv", "csv"), ("a.JSON", "json"), ("a", "table")])
def test_ending_chooses_the_format(name, form):
    assert succeed(f"auc cohort.csv {OPTIONS} -o {name}").stdout == ""
    expected = succeed(f"auc cohort.csv {OPTIONS} --format {form}").stdout
    assert Path(name).read_text("utf-8") == expected


@pytest.mark.parametrize("command", ["auc", "roc", "diagnose", "report"])
@pytest.mark.parametrize(
    "spelling",
    ["cohort.csv", "./absent/../cohort.csv", "soft.html", "hard.html", "here/cohort.csv"],
)
def test_never_over_an_input(cohort, command, spelling):
    Path("hard.html").hardlink_to(cohort)
    with suppress(OSError):  # Windows lets only some accounts make symbolic links.
        Path("soft.html").symlink_to(cohort)
        Path("here").symlink_to(".")
    if spelling in ("soft.html", "here/cohort.csv") and not Path(spelling).exists():
        pytest.skip("No symbolic links here.")
    assert "is an input" in refusal(f"{command} cohort.csv {OPTIONS} -o {spelling}")
    assert cohort.read_text() == CLEAN


def test_never_over_redirected_standard_input(cohort):
    with cohort.open() as file:
        command = [*COMMAND, *f"auc - {OPTIONS} -o cohort.csv".split()]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert "is an input" in done.stderr
    assert cohort.read_text() == CLEAN


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o absent/a.csv", "does not exist"),
        ("-o .", "directory"),
        ("-o ''", "needs a file's name"),
        ("-o a.xlsx", "must end in"),
        ("--plot a.jpg", ".svg, .pdf or .png"),
        ("--plot a.svg -o ./a.svg --format csv", "same file"),
    ],
)
def test_output_is_checked_before_the_input_is_read(options, message):
    assert message in refusal(f"auc absent.csv {OPTIONS} {options}")


def test_failed_run_leaves_the_old_output():
    Path("old.csv").write_text("old")
    refusal(f"auc cohort.csv {OPTIONS} --weights id -o old.csv --plot a.png")
    assert Path("old.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["cohort.csv", "old.csv"]


@pytest.mark.parametrize("command", ["auc", "roc"])
@pytest.mark.parametrize(
    ("ending", "start"), [("svg", b"<?xml"), ("PDF", b"%PDF"), ("png", b"\x89P")]
)
def test_figure_formats(command, ending, start):
    succeed(f"{command} {GBSG} --score age --at 730,1826 --plot a.{ending}")
    content = Path(f"a.{ending}").read_bytes()
    assert content.startswith(start)
    assert b"/Type3" not in content


def test_a_users_tex_setting_is_ignored():
    with matplotlib.rc_context({"text.usetex": True}):
        succeed(f"roc {GBSG} --at 730 --plot a.svg")
    assert "95% CI" in "".join(ElementTree.parse("a.svg").getroot().itertext())


def test_names_stay_text_in_a_figure():
    options, text = named(r"_$\bad$ <b>")
    succeed(f"roc {options} --score time --plot a.svg", text)
    assert r"_$\bad$ <b>: 0.500" in "".join(ElementTree.parse("a.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, f"'{name}") for name in ('=HYPERLINK("x")', "+1+1", "-1+1", "@SUM(A1)")),
        ("-1.5", "-1.5"),
        ("a\x1b[2Jb", r"a\x1b[2Jb"),
        ("größe, cm", "größe, cm"),
    ],
)
def test_names_stay_text_in_csv(name, cell):
    options, text = named(name)
    found = list(csv.DictReader(io.StringIO(succeed(f"roc {options} --format csv", text).stdout)))
    assert {row["score"] for row in found} == {cell}
    assert found[1]["threshold"] == "-1.5"
    assert rows(f"auc {options}", text)[0]["score"] == name


@posix
def test_names_stay_text_in_a_terminal(cohort):
    import pty

    options, text = named("[red]x[/b] :smile: \x1b[2J")
    cohort.write_text(text + "D,1,1,NA\n")
    screen, terminal = pty.openpty()
    command = [*COMMAND, "auc", "cohort.csv", "--drop-missing", *shlex.split(options)[1:]]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "20"}
    subprocess.run(command, stdout=terminal, stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert r"[red]x[/b] :smile: \x1b[2J     6     0.500" in shown
    assert "\x1b[1mAUC" in shown
    assert "\x1b[2J" not in shown
    assert shown.count("Dropped") == 1


def test_control_characters_in_errors_are_spelt_out():
    assert r"\x1b]0;" in refusal(f"auc 'a\x1b]0;b.csv' {OPTIONS}")


def test_help_imports_nothing_heavy():
    script = (
        "import json, sys; from survroc._cli.main import main\n"
        "for line in [[], *([name] for name in main.commands)]:\n"
        "    main([*line, '--help'], standalone_mode=False)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    *text, modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert {"numba", "matplotlib", "polars", "numpy", "rich"}.isdisjoint(json.loads(modules))
    assert sum("Examples:" in line for line in text) == 1 + len(main.commands)


def test_version():
    assert succeed("--version").stdout == f"survroc {sr.__version__}\n"


@posix
def test_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, *f"auc cohort.csv {OPTIONS}".split()]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@posix
def test_interrupt_is_quiet():
    os.mkfifo("slow.csv")
    command = [*COMMAND, *f"auc slow.csv {OPTIONS}".split()]
    # A shell's background jobs inherit an ignored Ctrl-C, but not a handled one.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, before)
        with open("slow.csv", "w"):  # Opens once the command is reading.
            process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 130


def test_full_disk_is_a_message(monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", fail)
    result = invoke(f"auc cohort.csv {OPTIONS} -o a.csv")
    assert result.stderr.endswith("\nError: Cannot write a.csv: No space left on device.\n")
    assert os.listdir() == ["cohort.csv"]
