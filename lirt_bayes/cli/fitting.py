"""Commands that make a fit or use one."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lirt_bayes as lb
from lirt_bayes.cli.common import (
    NOT_CONVERGED,
    Cluster,
    Data,
    File,
    Folder,
    Method,
    MethodOption,
    Model,
    Overwrite,
    Saved,
    Seed,
    app,
    destination,
    executor_at,
    model_file,
    read_like,
)
from lirt_bayes.errors import InputError

if TYPE_CHECKING:
    from lirt_bayes.analysis.comparing.screen import Screen
    from lirt_bayes.results.fit import Fit


_UNFINISHED = "# UNFINISHED: some items are still flagged. Screen this model to go on.\n\n"


class Backend(StrEnum):
    NUMBA = "numba"
    JAX = "jax"


@app.command()
def fit(
    data: Data,
    model: Model,
    out: Folder,
    method: MethodOption = Method.NUTS,
    chains: Annotated[int, typer.Option(min=1)] = 2,
    draws: Annotated[
        int | None, typer.Option(min=20, help="Per chain; by default as many as it takes.")
    ] = None,
    tune: Annotated[int | None, typer.Option(min=20, help="Warm-up draws per chain.")] = None,
    target_accept: float | None = None,
    seed: Seed = None,
    backend: Annotated[
        Backend, typer.Option(help="jax samples with NumPyro, on a GPU if there is one.")
    ] = Backend.NUMBA,
    report: Annotated[
        bool, typer.Option(help="Also write person scores, rater tables and the report.")
    ] = True,
    sas: Annotated[
        bool, typer.Option("--sas", help="Also write the OUT_* tables of the SAS macros.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit a model and write its results. Exits with 3 if it did not converge."""
    from lirt_bayes.report import folder
    from lirt_bayes.results.files import write_csv

    found = model_file(model, data)
    responses = found.read(data)
    for warning in lb.check_data(responses, found.spec).warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if sas:
        from lirt_bayes.spec.sas import require_macro_model

        require_macro_model(found.spec, responses.n_times)
    names = [*folder.FIT_FILES, *folder.REPORT_FILES, *folder.SAS_FILES]

    def keep(run: "Fit") -> None:
        run.info["layout"] = found.layout.keywords()
        folder.write_interim(run, out)

    with destination(out, names, overwrite, data, model):
        if method is Method.MML:
            result = lb.mml(found.spec, responses)
        else:
            result = lb.sample(
                found.spec,
                responses,
                chains=chains,
                draws=draws,
                tune=tune,
                target_accept=target_accept,
                seed=seed,
                backend=backend.value,
                before_rerun=keep,
            )
        result.info["layout"] = found.layout.keywords()
        folder.write_fit(result, out)
        print(f"{result}\n\nSaved the fit in {out}")
        for name, table in lb.sas_tables(result).items() if sas else ():
            write_csv(out / f"{name}.csv", table)
        if report:
            print(f"Report: {folder.write_analysis(result, out)}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def report(
    saved: Saved,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results; by default the fit's.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write person scores, rater tables and the report for a saved fit."""
    from lirt_bayes.data.files import existing_file
    from lirt_bayes.report import folder
    from lirt_bayes.results.files import saved_fit

    existing_file(saved_fit(saved.expanduser()))
    out = out or (saved if saved.is_dir() else saved.parent)
    with destination(out, folder.REPORT_FILES, overwrite):
        # Under the lock, so that no other run replaces the fit meanwhile.
        result = lb.load(saved)
        print(f"Report: {folder.write_analysis(result, out)}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def score(
    saved: Saved,
    data: Data,
    out: File,
    model: Annotated[
        Path | None,
        typer.Option(help="A model file whose [data] describes the new table, if it differs."),
    ] = None,
    method: Annotated[str, typer.Option(help="posterior, eap, wle or ml.")] = "posterior",
    threshold: Annotated[float, typer.Option(help="The change in trait that matters.")] = 0.0,
    sum_threshold: Annotated[
        float, typer.Option(help="The change in sum score that matters.")
    ] = 0.0,
    cut: Annotated[float | None, typer.Option(help="A pass mark on the trait.")] = None,
    sum_cut: Annotated[float | None, typer.Option(help="A pass mark on the sum score.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score new persons from a saved fit, without refitting."""
    from lirt_bayes.results.files import write_csv

    result = lb.load(saved)
    responses = read_like(result, data, model, where={}, weight=None)
    with destination(out.parent, [out.name], overwrite, saved, data, model, whole=False):
        limits: dict[str, Any] = {
            "threshold": threshold,
            "sum_threshold": sum_threshold,
            "cut": cut,
            "sum_cut": sum_cut,
        }
        write_csv(out, lb.scores(result, responses, method=method.casefold(), **limits))
    print(f"{responses}\nWrote {out}")
    if not result.converged:
        print(result.verdict)
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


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

    def keep(so_far: "Screen") -> None:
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
