"""Plan and analyse a trial with four visits and drop-out. The data are simulated.

python examples/two_arm_trial.py [PATIENTS IN EACH ARM] [FOLDER] [REPLICATIONS]
"""

import sys

import lirt_bayes as lb

patients = int(sys.argv[1]) if len(sys.argv) > 1 else 150
out = sys.argv[2] if len(sys.argv) > 2 else "out/trial"
replications = int(sys.argv[3]) if len(sys.argv) > 3 else 100

spec = lb.LongitudinalGPCM(correlation="markov", group="group", shared_baseline=True)
design = lb.new_design(
    {"control": patients, "drug": patients}, 6, 3, times=[0, 4, 12, 24], dropout=0.08
)
values = {
    "discrimination": 1.6,
    "threshold": [[centre - 0.6, centre + 0.6] for centre in (-1, -0.7, -0.4, -0.2, 0, 0.4)],
    "mean": [[-0.1, -0.3], [-0.15, -0.5], [-0.2, -0.7]],  # Control and drug, at weeks 4, 12 and 24.
    "sd": 1.0,
    "correlation": 0.75,
}

study = lb.recover(spec, design, values, replications=replications, method="mml")
print(
    study.parameters.query("parameter == 'effect'")[
        ["label", "truth", "bias", "coverage", "power"]
    ].round(2)
)

fit = lb.sample(spec, lb.simulate(spec, design, values, seed=1), seed=1)
print(lb.treatment_effect(fit, time=24, reference="control").iloc[0])
print(lb.write_report(fit, f"{out}/report.html", overwrite=True))
