"""Commands that compare models."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lirt_bayes as lb
from lirt_bayes.cli.common import (
    NOT_CONVERGED,
    Cluster,
    Data,
    File,
    Folder,
    Model,
    Overwrite,
    app,
    destination,
    executor_at,
    model_file,
)
from lirt_bayes.errors import InputError

if TYPE_CHECKING:
    from lirt_bayes.analysis.comparing.screen import Screen

_UNFINISHED = "# UNFINISHED: some items are still flagged. Screen this model to go on.\n\n"


@app.command()
def compare(
    saved: Annotated[list[Path], typer.Argument(help="Folders that 'fit' wrote, or saved fits.")],
    out: Folder,
    criterion: Annotated[
        str | None,
        typer.Option(help="loo (default), waic, kfold or dic; for MML, aic (default) or bic."),
    ] = None,
    folds: Annotated[int, typer.Option(help="For kfold.")] = 10,
    cluster: Cluster = None,
    report: bool = True,
    overwrite: Overwrite = False,
) -> None:
    """Rank models of the same responses. Exits with 3 if any did not converge."""
    from lirt_bayes.results.files import write_csv

    short = [_short_name(path.resolve()) for path in saved]
    names = short if len(set(short)) == len(short) else list(map(str, saved))
    fits = {name: lb.load(path) for name, path in zip(names, saved, strict=True)}
    if (out / "fit.nc").exists() and report:
        raise InputError(
            f"{out} holds a fit, whose report would be replaced. Choose another folder."
        )
    with (
        destination(out, ["comparison.csv", *["report.html"] * report], overwrite),
        executor_at(cluster) as executor,
    ):
        options = {"loo": {"executor": executor}, "kfold": {"executor": executor, "folds": folds}}
        table = lb.compare(fits, criterion, **options.get((criterion or "loo").casefold(), {}))
        write_csv(out / "comparison.csv", table, outdates=["report.html"] * report)
        shown = table.drop(columns=["criterion", "kind"])
        print(shown.to_string(index=False, float_format="{:.2f}".format, na_rep=""))
        print(f"By {table.criterion[0].upper()} ({table.kind[0]}). Wrote {out / 'comparison.csv'}")
        if report:
            print(f"Report: {lb.write_report(table, out / 'report.html', overwrite=True)}")
    raise typer.Exit(0 if table.converged.all() else NOT_CONVERGED)


def _short_name(saved: Path) -> str:
    return saved.parent.name if saved.name == "fit.nc" else saved.name.removesuffix(".nc")


@app.command()
def screen(
    data: Data,
    model: Model,
    out: Folder,
    stepwise: Annotated[
        bool,
        typer.Option(
            "--stepwise", help="Free items until the anchors are clean, and write that model."
        ),
    ] = False,
    tests: Annotated[
        list[str] | None,
        typer.Option(help="drift, dependence, person:item or dif; repeat it, or use commas."),
    ] = None,
    dif: Annotated[
        list[str] | None, typer.Option(help="A column to test DIF by; may be repeated.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The error rate over all the tests.")] = 0.05,
    adjust: Annotated[str, typer.Option(help="holm or bh.")] = "holm",
    cluster: Cluster = None,
    overwrite: Overwrite = False,
) -> None:
    """Test every item for drift, dependence, a lasting effect and DIF."""
    from lirt_bayes.analysis.comparing.screen import TESTS
    from lirt_bayes.results.files import write_csv, write_text

    found = model_file(model, data)
    covariates = [*found.layout.covariates, *(dif or [])]
    found = replace(found, layout=found.layout.replace(covariates=covariates))
    responses = found.read(data)

    def keep(so_far: Screen) -> None:
        later = ["steps.csv", "model.toml"] * (stepwise and not len(so_far.steps))
        write_csv(out / "screen.csv", so_far.table, outdates=later)
        if stepwise:
            text = replace(found, spec=so_far.spec).to_toml()
            write_text(out / "model.toml", _UNFINISHED * bool(so_far.final.flagged.any()) + text)
            write_csv(out / "steps.csv", so_far.steps)

    with (
        destination(
            out, ["screen.csv", *["steps.csv", "model.toml"] * stepwise], overwrite, data, model
        ),
        executor_at(cluster) as executor,
    ):
        result = lb.screen(
            found.spec,
            responses,
            tests=[
                name.casefold()
                for text in tests or TESTS
                for name in text.replace(",", " ").split()
            ],
            dif=dif,
            alpha=alpha,
            adjust=adjust.casefold(),
            stepwise=stepwise,
            executor=executor,
            after_round=keep,
        )
    print(f"{result}\nWrote {out / 'screen.csv'}" + f" and {out / 'model.toml'}" * stepwise)


@app.command()
def invariance(
    data: Data,
    model: Model,
    out: File,
    across: Annotated[str, typer.Option(help="time, or a column of groups.")] = "time",
    overwrite: Overwrite = False,
) -> None:
    """Test configural, metric and scalar invariance. Exits with 3 if a fit did not converge."""
    from lirt_bayes.results.files import write_csv

    found = model_file(model, data)
    if across.casefold() != "time":
        found = replace(
            found, layout=found.layout.replace(covariates=[*found.layout.covariates, across])
        )
    with destination(out.parent, [out.name], overwrite, data, model, whole=False):
        table = lb.invariance(found.spec, found.read(data), across=across)
        write_csv(out, table)
    print(
        table.drop(columns="note").to_string(index=False, float_format="{:.6g}".format, na_rep="")
    )
    notes = [f"{row.model}: {row.note}" for row in table.itertuples() if row.note]
    print("\n".join([*notes, f"Wrote {out}"]))
    raise typer.Exit(NOT_CONVERGED if notes else 0)
