"""The command that shows the package at work, on simulated data."""

from pathlib import Path
from typing import Annotated

import typer

import lirt_bayes as lb
from lirt_bayes.cli.common import File, Folder, Overwrite, app, destination


@app.command()
def demo(out: Folder = Path("lirt-bayes-demo"), overwrite: Overwrite = False) -> None:
    """Fit both families to simulated data, compare two models, and write the reports."""
    from lirt_bayes.analysis.studies import published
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
    files = (*folder.FIT_FILES, *folder.REPORT_FILES)
    names = [marker.name, "comparison.html", *(f"{run}/{name}" for run in runs for name in files)]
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
        shown = table[["model", "elpd", "se", "elpd_diff", "dse", "weight"]]
        print(shown.to_string(index=False, float_format="{:.1f}".format))
        reports.append(lb.write_report(table, out / "comparison.html", overwrite=True))
    print("\nReports:", *(path.resolve() for path in reports), sep="\n  ")


@app.command()
def example(
    name: Annotated[str, typer.Argument(help="trial or essays.")],
    out: File,
    overwrite: Overwrite = False,
) -> None:
    """Write simulated data to start from."""
    print(f"{lb.example(name.casefold(), out, overwrite)}\nWrote {out}")
