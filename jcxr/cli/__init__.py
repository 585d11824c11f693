"""The command line: flags in, one call, text and exit status out."""

import errno
import gc
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import jcxr
from jcxr.cli import arguments, console
from jcxr.errors import InputError, Interrupted, JcxrError
from jcxr.runtime import cluster
from jcxr.runtime.huge_pages import restart_with_huge_pages

_RUN_NETWORKS = ("train", "study", "predict", "evaluate", "ensemble")
_RUN_ON_CLUSTERS = ("train", "evaluate")


def start(*command: str) -> NoReturn:
    """Sets up the process, runs its command line and exits.

    Args:
        command: words to put before the process's own arguments.
    """
    argv = [*command, *sys.argv[1:]]
    if argv and argv[0] in _RUN_NETWORKS:
        restart_with_huge_pages()
    if not cluster.is_configured():
        _stop_tidily_on_signals()
    sys.unraisablehook = _ignore_closed_event_loops
    gc.set_threshold(20_000)  # Importing and tracing make many objects, and little garbage.
    status = main(argv)
    gc.freeze()  # Collecting them at exit would take a third of a second.
    sys.exit(status)


def main(argv: Sequence[str]) -> int:
    """Runs one command in this process, and prints its results or its error.

    Returns:
        0 if done, 1 if some input failed or the job broke off, and 2 for a wrong call.
    """
    try:
        args = arguments.parse(argv)
        if cluster.is_configured() and args.name not in _RUN_ON_CLUSTERS:
            raise InputError(f"{args.name} runs in one process. Unset JCXR_COORDINATOR.")
        with cluster.joined(), console.showing_messages():
            for file in getattr(args, "network", ()):
                jcxr.add_network(file)
            output = args.command(args)
    except cluster.PeerFailed as failure:
        return _fail(*failure.args)
    except JcxrError as error:
        return _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        return _fail(_explain(error), 1)
    except Interrupted as stop:
        return _fail(str(stop), 128 + stop.signal_number)
    except KeyboardInterrupt:
        return _fail("Stopped.", 128 + signal.SIGINT)
    if cluster.is_first():
        for line in output.failures:
            print(line, file=sys.stderr)
        print(*output.lines, sep="\n")
    return 1 if output.failures else 0


def _stop_tidily_on_signals() -> None:
    """Makes `kill` and a closed terminal end a job as Ctrl-C does, so that it cleans up."""

    def stop(number: int, _: object) -> NoReturn:
        signal.signal(number, signal.SIG_IGN)  # Wrappers such as `timeout` pass it on twice.
        raise Interrupted("Stopped.", number)

    for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has it ignored.
            signal.signal(number, stop)


def _ignore_closed_event_loops(failure: "sys.UnraisableHookArgs") -> None:
    """Hides the trace that each pending read or write of a failed checkpoint would print."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


def _fail(message: str, status: int) -> int:
    """Tells the other processes and the user of a failure, and returns `status`."""
    all_have_heard = cluster.announce(cluster.Failure(message, status))
    if cluster.is_first() or not all_have_heard:
        print(f"jcxr: {message}", file=sys.stderr, flush=True)
    cluster.exit_after_failure(status)
    return status


def _explain(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{where}{error.strerror}. Free some disk space, then run the same command again."
    return f"{where}{error.strerror or error}. Check the path and its permissions."
