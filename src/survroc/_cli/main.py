"""The entry point: the group of commands, and how a run ends."""

import atexit
import gc
import warnings
from typing import Any

import click

from survroc import __version__
from survroc._cli.commands import demo, diagnose, report, risk_groups, roc, sample_size, scan
from survroc._cli.commands.estimates import auc, brier, calibration, concordance, net_benefit
from survroc._cli.voice import COMMAND

# In the order of help.
_MEASURES = [auc, roc.roc, concordance, brier, calibration, net_benefit, risk_groups.risk_groups]
_WORKFLOWS = [diagnose.diagnose, scan.scan, report.report, sample_size.sample_size, demo.demo]
_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


class _Program(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Importing the libraries makes objects by the hundred thousand. Searching them for
        # cycles, time and again and once more at exit, would slow a small run.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly.
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except MemoryError as error:
            raise click.ClickException(
                "There is not enough memory. Use fewer rows, scores or horizons."
            ) from error
        except (ValueError, TypeError, OSError) as error:
            raise click.ClickException(_worded(error)) from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {_worded(message)}", err=True)


def _worded(message: object) -> str:
    from survroc._io.text import printable

    return printable(COMMAND.say(message))


@click.group(
    cls=_Program,
    commands=[*_MEASURES, *_WORKFLOWS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  survroc demo
  survroc auc cohort.csv --time days --event died --score risk --at 365,730
  survroc report cohort.xlsx --time days --event died --score risk --at 365 -o report.html

`survroc COMMAND --help` lists a command's options.""",
)
@click.version_option(__version__, prog_name="survroc", message="%(prog)s %(version)s")
def main() -> None:
    """Validate scores and predicted risks on censored survival data.

    Input is CSV, TSV, Parquet, xlsx, or a Stata, SPSS, SAS, R or AnnData file.
    """
