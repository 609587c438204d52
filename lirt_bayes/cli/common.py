"""What the commands share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lirt_bayes.errors import InputError

if TYPE_CHECKING:
    from lirt_bayes.data.responses import Responses
    from lirt_bayes.results.fit import Fit
    from lirt_bayes.spec.files import ModelFile

BAD_INPUT, NOT_CONVERGED = 2, 3
_LOCK = ".lirt-bayes.lock"
app = typer.Typer(
    help="Bayesian item response models for repeated measurements and raters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Method(StrEnum):
    NUTS = "nuts"
    MML = "mml"


Data = Annotated[
    Path, typer.Argument(help="Delimited text, xlsx, sas7bdat, xpt, sav, dta or Parquet.")
]
Model = Annotated[Path, typer.Option(help="A TOML model file, or a names table of the SAS macros.")]
Saved = Annotated[Path, typer.Argument(help="A folder that 'fit' wrote, or a saved fit.")]
Folder = Annotated[Path, typer.Option(help="The folder for the results.")]
File = Annotated[Path, typer.Option(help="The file to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes the result reproducible.")]
MethodOption = Annotated[
    Method,
    typer.Option(case_sensitive=False, help="Posterior sampling, or marginal maximum likelihood."),
]
Cut = Annotated[float | None, typer.Option(help="A pass mark on the trait.")]
SumCut = Annotated[float | None, typer.Option(help="A pass mark on the sum score of one rating.")]
Cluster = Annotated[
    str | None, typer.Option(help="The address of a Dask scheduler to run the fits on.")
]


def model_file(path: Path, data: Path) -> ModelFile:
    if path.suffix.casefold() in (".csv", ".tsv", ".xlsx", ".sas7bdat", ".xpt"):
        from lirt_bayes.spec.sas import read_sas_names

        return read_sas_names(path, data)
    from lirt_bayes.spec.files import read_model

    return read_model(path)


def read_like(fit: Fit, data: Path, model: Path | None = None, **changes: Any) -> Responses:
    """Other responses on a fit's scales, laid out as its own file was or as `model` says."""
    from lirt_bayes.data.layout import Layout
    from lirt_bayes.spec.files import ModelFile, read_model

    if model is None and "layout" not in fit.info:
        raise InputError("This fit does not record how its file was laid out. Give a model file.")
    layout = read_model(model).layout if model else Layout(**fit.info["layout"] | changes)
    return ModelFile(fit.spec, layout).read(data, like=fit.data)


@contextmanager
def destination(
    folder: Path, names: Iterable[str], overwrite: bool, *sources: Path | None, whole: bool = True
) -> Iterator[None]:
    """Check before any long work that the results can be written, and keep other runs out.

    Runs that do not take the `whole` folder may share it, if they write different files.
    """
    from lirt_bayes.results.files import INTERIM, check_destination, remove_partial, saved_fit

    names, inputs = list(names), [saved_fit(path.expanduser()) for path in sources if path]
    for target in (folder / name for name in names):
        if target.exists() and any(map(target.samefile, inputs)):
            raise InputError(f"{target} is an input, and would be replaced. Choose another --out.")
    check_destination(folder, names, overwrite)
    with ExitStack() as held:
        with _locked(folder / _LOCK) if not whole else nullcontext():
            held.enter_context(_locked(folder / (_LOCK if whole else f".{names[0]}.lock")))
        check_destination(folder, names, overwrite)
        for name in [*names, *[INTERIM] * whole]:
            remove_partial(folder / name)
        yield


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        # A run that writes a single file holds the folder for a moment only.
        lock.acquire(timeout=0.3)
    except Timeout:
        raise InputError(
            f"Another run is writing to {path.parent}. Choose another folder."
        ) from None
    try:
        yield
    finally:
        # Before the release, or it could be the lock of the next run that goes.
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def executor_at(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(
            f"Cannot use the cluster at {address}: {error}. It needs the extra 'dask', and a "
            "running scheduler."
        ) from None
    with client:
        yield client.get_executor()
