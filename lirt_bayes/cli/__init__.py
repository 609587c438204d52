"""The `lirt-bayes` command. It parses and delegates, and imports only what a command needs."""

import gc
import io
import logging
import sys
import warnings

# These add their commands.
from lirt_bayes.cli import comparing, demo, fitting, preparing, studies  # noqa: F401
from lirt_bayes.cli.common import BAD_INPUT, app
from lirt_bayes.errors import ConvergenceWarning, InputError
from lirt_bayes.stopping import tidy_on_terminate


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("lirt_bayes")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    # The verdict is printed with the result, and decides the exit status.
    warnings.simplefilter("ignore", ConvergenceWarning)
    # Imports make a million lasting objects, which each collection would go through in vain.
    gc.set_threshold(200_000)
    try:
        with tidy_on_terminate():
            app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        # Python would otherwise search all the libraries' objects for cycles as it ends.
        gc.freeze()
