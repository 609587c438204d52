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
    Cut,
    Data,
    File,
    Folder,
    Method,
    MethodOption,
    Model,
    Overwrite,
    Saved,
    Seed,
    SumCut,
    app,
    destination,
    model_file,
    read_like,
)

if TYPE_CHECKING:
    from lirt_bayes.results.fit import Fit


class Backend(StrEnum):
    NUMBA = "numba"
    JAX = "jax"


@app.command()
def fit(
    data: Data,
    model: Model,
    out: Folder,
    method: MethodOption = Method.NUTS,
    chains: Annotated[int | None, typer.Option(min=1, help="4, or 2 with --draws.")] = None,
    draws: Annotated[
        int | None, typer.Option(min=20, help="Per chain; by default as many as it takes.")
    ] = None,
    tune: Annotated[int | None, typer.Option(min=20, help="Warm-up draws per chain.")] = None,
    target_accept: float | None = None,
    seed: Seed = None,
    backend: Annotated[
        Backend, typer.Option(help="jax samples with NumPyro, on a GPU if there is one.")
    ] = Backend.NUMBA,
    reference_group: Annotated[
        str | None, typer.Option(help="The group that sets the scale and that effects are against.")
    ] = None,
    cut: Cut = None,
    sum_cut: SumCut = None,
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
    if reference_group is not None:
        found = replace(found, spec=found.spec.replace(reference_group=reference_group))
    responses = found.read(data)
    for warning in lb.check_data(responses, found.spec).warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if cut is not None or sum_cut is not None:
        from lirt_bayes.analysis.checking.person_report import require_mark

        require_mark(responses, cut, sum_cut)
    if sas:
        from lirt_bayes.spec.sas import require_macro_model

        require_macro_model(found.spec, responses.n_times)
    names = [*folder.FIT_FILES, *folder.REPORT_FILES, *folder.SAS_FILES]

    def keep(run: Fit) -> None:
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
        if cut is not None or sum_cut is not None:
            result.info["pass_mark"] = {"cut": cut, "sum_cut": sum_cut}
        folder.write_fit(result, out)
        print(f"{result}\n\nSaved the fit in {out}")
        for name, table in lb.sas_tables(result).items() if sas else ():
            write_csv(out / f"{name}.csv", table)
        if report:
            print(f"Report: {folder.write_analysis(result, out, cut, sum_cut)}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def report(
    saved: Saved,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results; by default the fit's.")
    ] = None,
    cut: Cut = None,
    sum_cut: SumCut = None,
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
        mark = {"cut": cut, "sum_cut": sum_cut}
        if cut is None and sum_cut is None:
            mark = result.info.get("pass_mark", mark)
        print(f"Report: {folder.write_analysis(result, out, **mark)}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def score(
    saved: Annotated[
        Path, typer.Argument(help="A saved fit, or a model file whose values are all known.")
    ],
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
    cut: Cut = None,
    sum_cut: SumCut = None,
    scale: Annotated[
        str, typer.Option(help="T, or the mean and SD to report on, as in 100,15.")
    ] = "0,1",
    population: Annotated[
        str | None, typer.Option(help="With a model file, the traits' mean and SD; by default 0,1.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score new persons from a saved fit or from known values, without fitting."""
    from lirt_bayes.results.files import write_csv

    result: Any
    if saved.suffix.casefold() == ".toml":
        result, responses = lb.read_model(saved).spec, lb.read_model(model or saved).read(data)
    else:
        result = lb.load(saved)
        responses = read_like(result, data, model, where={}, weight=None)
    with destination(out.parent, [out.name], overwrite, saved, data, model, whole=False):
        limits: dict[str, Any] = {
            "threshold": threshold,
            "sum_threshold": sum_threshold,
            "cut": cut,
            "sum_cut": sum_cut,
            "scale": scale,
            "population": population,
        }
        write_csv(out, lb.scores(result, responses, method=method.casefold(), **limits))
    print(f"{responses}\nWrote {out}")
    if isinstance(result, lb.Fit) and not result.converged:
        print(result.verdict)
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def raters(
    saved: Saved,
    data: Data,
    out: File,
    model: Annotated[
        Path | None,
        typer.Option(help="A model file whose [data] describes the new table, if it differs."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure new raters against a saved fit, without fitting."""
    from lirt_bayes.results.files import write_csv

    result = lb.load(saved)
    untimed: dict[str, Any] = {"rating_times": None, "rating_time_bins": ()}
    responses = read_like(result, data, model, where={}, weight=None, **untimed)
    with destination(out.parent, [out.name], overwrite, saved, data, model, whole=False):
        table = lb.new_raters(result, responses)
        write_csv(out, table)
    print(f"{table.to_string(index=False, float_format='{:.2f}'.format)}\nWrote {out}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)
