"""Essays scored by 3 of 12 raters in three terms. The data are simulated.

python examples/rater_study.py [STUDENTS] [FOLDER]
"""

import sys

import lirt_bayes as lb

students = int(sys.argv[1]) if len(sys.argv) > 1 else 300
out = sys.argv[2] if len(sys.argv) > 2 else "out/raters"

spec = lb.GMFML(growth=1, ar=1, severity="random", steps="shared")
design = lb.new_design(
    students,
    ["content", "structure", "language"],
    range(1, 6),
    times=3,
    raters=12,
    raters_per_person=3,
)
values = {
    "discrimination": [1.2, 1.0, 0.8],
    "difficulty": [-0.3, 0.0, 0.3],
    "step": [-2.4, -0.8, 0.8, 2.4],
    "growth": [-0.4, 0.5],
    "ar": 0.6,
    "sd": 1.4,
    "severity_spread": 0.6,
    "severity_sd": [0.4] * 11 + [1.6],  # The last rater is noisy.
}
# With your own data: lb.read_responses("essays.xlsx", person="student", time="term", rater="rater")
data = lb.simulate(spec, design, values, seed=1)

fit = lb.sample(spec, data, seed=1)
raters = lb.rater_report(fit)
print(fit.verdict, fit.table("population"), raters, raters.summary.round(2), sep="\n\n")

final = lb.scores(fit, sum_cut=9).query("time == 3")
print(
    f"\n{final.p_pass.mean():.0%} pass at a fair score of 9, with a "
    f"consistency of {final.consistency.mean():.2f}."
)
print(lb.write_report(fit, f"{out}/report.html", overwrite=True))
