"""Commands that simulate."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lirt_bayes as lb
from lirt_bayes.cli.common import (
    NOT_CONVERGED,
    Cluster,
    File,
    Folder,
    Method,
    MethodOption,
    Overwrite,
    Seed,
    app,
    destination,
    executor_at,
    read_like,
)
from lirt_bayes.errors import InputError

Source = Annotated[Path, typer.Argument(help="A saved fit, or a model file with --values.")]
ValuesFile = Annotated[
    Path | None, typer.Option(help="True values, laid out as parameters.csv is.")
]
Like = Annotated[
    Path | None, typer.Option(help="A data file whose design to use; by default the fit's.")
]
Persons = Annotated[
    int | None,
    typer.Option(min=1, help="Draw this many persons from the design, with replacement."),
]


def _setup(
    source: Path, values: Path | None, design: Path | None, persons: int | None, seed: int | None
) -> tuple[Any, Any, Any]:
    """The model, design and values that `simulate` and `recover` take."""
    from lirt_bayes.analysis.studies.blank import resized
    from lirt_bayes.data.files import read_table

    model: Any
    if source.suffix.casefold() == ".toml":
        if values is None or design is None:
            raise InputError("To simulate from a model file, give --values and --design.")
        found = lb.read_model(source)
        model, data = found.spec, found.read(design)
    else:
        model = lb.load(source)
        data = read_like(model, design) if design else model.data
    given = read_table(values, lambda name: name in ("parameter", "estimate")) if values else None
    return model, data if persons is None else resized(data, persons, seed), given


@app.command()
def simulate(
    source: Source,
    out: File,
    values: ValuesFile = None,
    design: Like = None,
    persons: Persons = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw new responses. They are written one to a row, with a model file that reads them."""
    from lirt_bayes.data.layout import long_layout
    from lirt_bayes.results.files import write_csv, write_text
    from lirt_bayes.spec.files import ModelFile

    model, data, given = _setup(source, values, design, persons, seed)
    companion = out.with_name(f"{out.stem}.model.toml")
    with destination(
        out.parent, [out.name, companion.name], overwrite, source, values, design, whole=False
    ):
        simulated = lb.simulate(model, data, given, seed=seed)
        write_csv(out, simulated.to_frame())
        spec = getattr(model, "spec", model)
        write_text(companion, ModelFile(spec, long_layout(simulated)).to_toml())
    print(f"{simulated}\nWrote {out} and {companion}")


@app.command()
def recover(
    source: Source,
    out: Folder,
    values: ValuesFile = None,
    design: Like = None,
    persons: Persons = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(help="A model file to fit; may be repeated. By default the true model."),
    ] = None,
    replications: Annotated[int, typer.Option(min=1)] = 30,
    method: MethodOption = Method.NUTS,
    criterion: Annotated[
        list[str] | None, typer.Option(help="A criterion to choose by; may be repeated.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(help="The group to measure effects against; by default the first.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    cluster: Cluster = None,
) -> None:
    """Simulate, fit and tabulate bias, RMSE, coverage and power. Run it again to resume."""
    from lirt_bayes.results.files import atomic, write_csv

    setup = _setup(source, values, design, persons, seed)
    models = {path.stem: lb.read_model(path).spec for path in model or []}
    if len(models) < len(model or []):
        raise InputError("Two model files have the same name. Rename one.")
    tables = {
        "recovery.csv": "parameters",
        "choices.csv": "choices",
        "tests.csv": "tests",
        "fits.csv": "fits",
    }
    with (
        destination(out, [*tables, "rmse.png"], (out / "study.json").exists(), values, design),
        executor_at(cluster) as executor,
    ):
        study = lb.recover(
            *setup,
            models=models,
            replications=replications,
            method=method.value,
            criteria=criterion,
            reference=reference,
            seed=seed,
            out=out,
            executor=executor,
        )
        for name, attribute in tables.items():
            write_csv(out / name, getattr(study, attribute))
        if len(table := study.parameters):
            with atomic(out / "rmse.png") as scratch:
                lb.plots.recovery(table[table.model == table.model[0]]).savefig(scratch, dpi=200)
    print(f"{study}\n\nWrote {out / 'recovery.csv'}")
    raise typer.Exit(0 if (study.fits.status == "converged").any() else NOT_CONVERGED)
