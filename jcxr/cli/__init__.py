"""The command line: flags in, one call, exit status out."""

import contextlib
import errno
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from tqdm.contrib.logging import logging_redirect_tqdm

import jcxr
from jcxr.cli import arguments
from jcxr.errors import InputError, Interrupted, JcxrError
from jcxr.runtime import cluster
from jcxr.runtime.huge_pages import restart_with_huge_pages


def start(*command: str) -> NoReturn:
    """The entry point of a process. `command` goes before the process's own arguments."""
    argv = [*command, *sys.argv[1:]]
    if argv[:1] in (["train"], ["study"], ["predict"], ["evaluate"], ["ensemble"]):
        restart_with_huge_pages()
    if not cluster.is_wanted():
        _stop_tidily_on_signals()
    sys.unraisablehook = _ignore_stragglers
    gc.set_threshold(20_000)  # Importing and tracing make many objects, and little garbage.
    status = main(argv)
    gc.freeze()  # Or Python would spend a third of a second on them as it leaves.
    sys.exit(status)


def _stop_tidily_on_signals() -> None:
    """Makes `kill` and a closed terminal end a job as Ctrl-C does, so that it cleans up."""

    def stop(number: int, _: object) -> NoReturn:
        signal.signal(number, signal.SIG_IGN)  # Wrappers such as `timeout` pass it on twice.
        raise Interrupted("Stopped.", number)

    for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has it ignored.
            signal.signal(number, stop)


def _ignore_stragglers(failure: "sys.UnraisableHookArgs") -> None:
    """When a checkpoint fails, each of its pending reads or writes would print a trace too."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


def main(argv: Sequence[str]) -> int:
    """Returns 0 if done, 1 if some input failed or the job broke off, and 2 for a wrong call."""
    try:
        args = arguments.parse(argv)
        if cluster.is_wanted() and args.name not in ("train", "evaluate"):
            raise InputError(f"{args.name} runs in one process. Unset JCXR_COORDINATOR.")
        with cluster.joined(), _messages():
            for file in getattr(args, "network", ()):
                jcxr.add_network(file)
            outcome = args.command(args)
    except cluster.Failed as failure:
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
        for line in outcome.failures:
            print(line, file=sys.stderr)
        print(outcome.text)
    return 1 if outcome.failures else 0


def _fail(message: str, status: int) -> int:
    heard = cluster.announce(cluster.Failure(message, status))
    if cluster.is_first() or not heard:
        print(f"jcxr: {message}", file=sys.stderr, flush=True)
    if not heard:
        os._exit(status)  # JAX would wait for the others as Python leaves.
    return status


def _explain(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{where}{error.strerror}. Free some disk space, then run the same command again."
    return f"{where}{error.strerror or error}. Check the path and its permissions."


@contextlib.contextmanager
def _messages() -> Iterator[None]:
    """Shows jcxr's own messages, above any progress bar.

    Libraries log and warn of failures that they also raise, and decoders quote DICOM headers.
    """
    logger = logging.getLogger("jcxr")
    logger.setLevel(logging.INFO if cluster.is_first() else logging.ERROR)
    logger.propagate = False
    logger.handlers = [logging.StreamHandler()]
    for name in ("absl", "pydicom", "highdicom", "PIL", "nibabel"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with logging_redirect_tqdm([logger]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom|PIL|matplotlib|jcxr.reporting")
        yield
