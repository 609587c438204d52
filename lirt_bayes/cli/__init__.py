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
    _start_lightly()
    try:
        with tidy_on_terminate():
            app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        # Python would otherwise search all the libraries' objects for cycles as it ends.
        gc.freeze()


def _start_lightly() -> None:
    """Imports take most of a short command's time."""
    # They make a million lasting objects, which each collection would go through in vain.
    gc.set_threshold(200_000)
    if not any(argument.startswith("--cluster") for argument in sys.argv):
        # xarray imports Dask, where it is installed, only to learn that it is not in use.
        sys.modules.update(dict.fromkeys({"dask", "distributed"} - sys.modules.keys()))  # type: ignore[arg-type]
