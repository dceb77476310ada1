"""The `sparkimb` command."""

import argparse
import inspect
import re
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from sparkimb import __version__
from sparkimb.cli.arguments import add_flags, load_config
from sparkimb.cli.commands.compare import Compare
from sparkimb.cli.commands.evaluate import Evaluate
from sparkimb.cli.commands.resample import Resample
from sparkimb.cli.console import configure_console, format_error
from sparkimb.cli.job import Job
from sparkimb.cli.runner import run_job
from sparkimb.cli.score_limits import ScoreLimitError
from sparkimb.cli.signals import SignalInterrupt
from sparkimb.cli.submitted import resolve_submitted_file
from sparkimb.distributed.spark_compat.jvm import JVM_ERRORS
from sparkimb.errors import SparkimbError
from sparkimb.io.credentials import Credentials, mask_credentials

JOBS: list[type[Job]] = [Resample, Evaluate, Compare]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"sparkimb: error: {mask_credentials(message)}. See {self.prog} --help.\n")


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="sparkimb", description="Imbalanced data on Apache Spark.")
    parser.add_argument("--version", action="version", version=f"sparkimb {__version__}")
    commands = parser.add_subparsers(title="jobs", metavar="JOB", required=True)
    for job in JOBS:
        summary = inspect.getdoc(job)
        command = commands.add_parser(
            job.command,
            help=summary,
            description=summary,
            usage=f"sparkimb {job.command} [--config FILE.toml] [--SETTING VALUE ...]",
            allow_abbrev=False,
        )
        command.set_defaults(job=job, parser=command)
        add_flags(command, job)
    return parser


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the job and flags in `argv`. Exit with status 2 if they are malformed."""
    arguments, unknown = _build_parser().parse_known_args(argv)
    if unknown:
        redacted = re.sub(
            r"(?i)(-\S*(?:pass|secret|token|key)\S*) .*", r"\1 ***", " ".join(unknown)
        )
        arguments.parser.error(f"unknown arguments: {redacted}")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run the job that `argv` names, and return the exit status."""
    arguments = parse_arguments(argv)
    verbose, credentials = False, Credentials({})
    try:
        arguments.config = arguments.config and resolve_submitted_file(arguments.config)
        job, overrides = load_config(arguments, arguments.job)
        verbose, credentials = job.get_value(job.verbose), job.get_credentials()
        with configure_console(verbose=verbose):
            run_job(job, overrides)
    except ScoreLimitError as error:
        print(f"sparkimb: error: {error}", file=sys.stderr)
        return 3
    except Exception as error:
        # Python's own traceback would show credentials.
        if verbose or not isinstance(error, (SparkimbError, OSError, *JVM_ERRORS)):
            print(credentials.mask(traceback.format_exc()), end="", file=sys.stderr)
        else:
            print(f"sparkimb: error: {format_error(error, credentials)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        signal_number = (
            interrupt.signal_number if isinstance(interrupt, SignalInterrupt) else signal.SIGINT
        )
        suffix = (
            "" if signal_number == signal.SIGINT else f" by {signal.Signals(signal_number).name}"
        )
        with suppress(OSError):  # After a hangup there is no terminal.
            print(f"sparkimb: interrupted{suffix}", file=sys.stderr)
        return 128 + signal_number
    return 0


def run_command(argv: Sequence[str] | None = None) -> None:
    """The entry point: return if the job succeeds, or else raise `SystemExit` with its status.

    A Databricks wheel task ignores the return value, and a script task fails on `SystemExit(0)`.
    """
    try:
        status = main(argv)
    except SystemExit as system_exit:
        if system_exit.code:
            raise
        return  # --help or --version.
    if status:
        raise SystemExit(status)
