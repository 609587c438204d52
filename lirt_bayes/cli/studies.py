"""Commands that simulate."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lirt_bayes as lb
from lirt_bayes.cli.common import (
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
    from lirt_bayes.analysis.blank import resized
    from lirt_bayes.data.files import read_table
    from lirt_bayes.data.layout import Layout
    from lirt_bayes.spec.files import ModelFile

    model: Any
    if source.suffix.casefold() == ".toml":
        if values is None or design is None:
            raise InputError("To simulate from a model file, give --values and --design.")
        found = lb.read_model(source)
        model, data = found.spec, found.read(design)
    else:
        model = lb.load(source)
        if design and "layout" not in model.info:
            raise InputError(
                "This fit does not record how its file was laid out. "
                "Give a model file in its place."
            )
        data = (
            ModelFile(model.spec, Layout(**model.info["layout"])).read(design, like=model.data)
            if design
            else model.data
        )
    given = (
        None
        if values is None
        else read_table(values, lambda name: name in ("parameter", "estimate"))
    )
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
    with destination(out.parent, [out.name, companion.name], overwrite):
        simulated = lb.simulate(model, data, given, seed=seed)
        write_csv(out, simulated.to_frame())
        write_text(
            companion, ModelFile(getattr(model, "spec", model), long_layout(simulated)).to_toml()
        )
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
        destination(out, [*tables, "rmse.png"], overwrite=(out / "study.json").exists()),
        executor_at(cluster) as executor,
    ):
        study = lb.recover(
            *setup,
            models=models,
            replications=replications,
            method=method.value,
            criteria=criterion,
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


@app.command()
def demo(out: Folder = Path("lirt-bayes-demo"), overwrite: Overwrite = False) -> None:
    """Fit both families to simulated data, compare two models, and write the reports."""
    from lirt_bayes.analysis import published
    from lirt_bayes.report import folder
    from lirt_bayes.results import text

    runs = {
        "sleep": (
            lb.LongitudinalGPCM(),
            published.sleep_design(),
            published.SLEEP_VALUES,
            "the published estimates of Olsbjerg and Christensen (2018)",
        ),
        "raters": (
            published.MODELS["M1"],
            published.m1_design(),
            published.m1_values(),
            "the design of Hung and Wang (2012)",
        ),
    }
    marker = out / "SIMULATED.txt"
    names = [
        marker.name,
        "comparison.html",
        *(f"{run}/{name}" for run in runs for name in (*folder.FIT_FILES, *folder.REPORT_FILES)),
    ]
    with destination(out, names, overwrite or marker.exists()):
        marker.write_text(
            "Everything in this folder comes from simulated data. "
            "The demo replaces it when run again.\n"
        )
        reports, fits = [], {}
        for name, (spec, design, values, source) in runs.items():
            print(f"\nFitting data that are SIMULATED from {source}.", flush=True)
            fits[name] = fit = lb.sample(spec, lb.simulate(spec, design, values, seed=1), seed=1)
            print(f"{fit.verdict}\n{text.plain([], fit.table('population'))}")
            folder.write_fit(fit, out / name)
            reports.append(folder.write_analysis(fit, out / name))
        print("\nDoes 'awake' drift? In the simulation it does not.", flush=True)
        drift = lb.sample(lb.LongitudinalGPCM(drift=["awake"]), fits["sleep"].data, seed=1)
        table = lb.compare({"stable": fits["sleep"], "drift": drift})
        print(
            table[["model", "elpd", "se", "elpd_diff", "dse", "weight"]].to_string(
                index=False, float_format="{:.1f}".format
            )
        )
        reports.append(lb.write_report(table, out / "comparison.html", overwrite=True))
    print("\nReports:", *(path.resolve() for path in reports), sep="\n  ")
