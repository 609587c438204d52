"""Commands for before a fit."""

from pathlib import Path
from typing import Annotated

import typer

import lirt_bayes as lb
from lirt_bayes.cli.common import Data, File, Model, Overwrite, app, destination, model_file


@app.command()
def init(
    data: Data,
    out: File = Path("model.toml"),
    names: Annotated[
        Path | None, typer.Option(help="Translate this names table of the SAS macros.")
    ] = None,
    person: Annotated[str | None, typer.Option(help="With --names, the id column.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a first model file from a table. It marks what you have to choose."""
    from lirt_bayes.guess.first_file import propose
    from lirt_bayes.results.files import write_text

    text = (
        propose(data).text() if names is None else lb.read_sas_names(names, data, person).to_toml()
    )
    with destination(out.parent, [out.name], overwrite, data, names, whole=False):
        write_text(out, text)
    print(f"{text}\nWrote {out}")


@app.command()
def check(data: Data, model: Model) -> None:
    """Summarise the data, and check that they identify the model. Nothing is compiled."""
    found = model_file(model, data)
    responses = found.read(data)
    try:
        print(lb.check_data(responses, found.spec))
    except lb.InputError:
        # The summary often shows why the model does not suit the data.
        print(lb.check_data(responses), end="\n\n", flush=True)
        raise
