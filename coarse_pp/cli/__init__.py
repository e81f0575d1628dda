"""The ``coarse-pp`` command. Heavy imports wait for a subcommand, so that ``--help`` is quick."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from io import StringIO, TextIOWrapper

import coarse_pp as cp
from coarse_pp.cli.arguments import parser
from coarse_pp.cli.process import compilation_notice, firm_interrupts, rare_collections
from coarse_pp.cli.questions import QUESTIONS
from coarse_pp.cli.spelling import with_shell_options
from coarse_pp.progress import busy


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a level that the console lacks
    try:
        with firm_interrupts(), rare_collections(), compilation_notice():
            from coarse_pp.cli import commands

            run = getattr(commands, "answer" if args.command in QUESTIONS else args.command)
            is_json, args.warned = getattr(args, "json", False), []
            with warnings.catch_warnings(), redirect_stdout(StringIO() if is_json else sys.stdout):
                warnings.showwarning = partial(_show_warning, args.warned)
                with busy("", False) if getattr(args, "quiet", False) else nullcontext():
                    result = run(args)
            if is_json:
                print(result.json())
    except KeyboardInterrupt:
        print("\ncoarse-pp: interrupted.", file=sys.stderr)
        return 130
    except (cp.DataError, cp.NoEstimateError, cp.ConvergenceError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        _say("error", message)
        return 1
    return 0


def _show_warning(shown: list[str], message: Warning | str, *_: object, **__: object) -> None:
    shown.append(str(message))
    _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    from coarse_pp.errors import printable

    print(f"coarse-pp: {kind}: {printable(with_shell_options(message))}", file=sys.stderr)
