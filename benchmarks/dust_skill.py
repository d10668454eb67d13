"""DustNet against the baselines: `python -m benchmarks.dust_skill simulated|camp-fire FOLDER`.

Runs that FOLDER already holds are used as they are.
"""

import sys
from pathlib import Path

import gustfront
from benchmarks.common import DATA, print_table
from gustfront.core.times import MINUTE, format_time
from gustfront.verification.wording import with_interval

TRAINING, VALIDATION, TEST = range(40), range(40, 48), range(1000, 1032)


def trained(folder: Path, data: object, **options: object) -> Path:
    if not (folder / "run.json").exists():
        gustfront.train("dustnet", data, out=folder, **options)
    return folder


def show(scores: object) -> None:
    """RMSE and CSI at the first and last lead, and each run's paired difference from the rest."""
    leads = scores.job.lead_times[[0, -1]] / MINUTE
    columns = {f"RMSE, {lead:g} min": ("rmse", None, lead) for lead in leads}
    columns |= {f"CSI 1.5, {lead:g} min": ("csi", 1.5, lead) for lead in leads}
    *others, best = scores.models
    rows = [(model, model, None) for model in scores.models]
    rows += [(f"{best} minus {other}", best, other) for other in others]
    print(scores.scope())
    print_table(
        [
            {"": label}
            | {
                c: with_interval(*scores.get(model, *key, minus=other))
                for c, key in columns.items()
            }
            for label, model, other in rows
        ]
    )


def simulated(folder: Path) -> None:
    training, validation, test = (
        [gustfront.simulate_dust(seed=seed).assign_attrs(id=f"dust-{seed}") for seed in seeds]
        for seeds in (TRAINING, VALIDATION, TEST)
    )
    runs = [
        trained(folder / name, training, validate=validation, overrides={"network.physics": on})
        for name, on in (("no-physics", False), ("dustnet", True))
    ]
    scores = gustfront.verify(test, ["wind-advection", "haze", *runs], every="1h")
    gustfront.report(scores, folder / "simulated")
    show(scores)
    for lead in (15, 60):
        *baselines, _, ours = (scores.get(m, "rmse", None, lead)[0] for m in scores.models)
        print(f"{lead} min: RMSE {1 - ours / min(baselines):.1%} below the best baseline")


def camp_fire(folder: Path) -> None:
    day = gustfront.ingest(DATA / "aod/goes16-camp-fire", folder / "camp-fire.zarr")
    times = [format_time(time) for time in day["time"].values]
    half, three_quarters = len(times) // 2, 3 * len(times) // 4
    split = {
        "train": [f"{times[0]}/{times[half - 1]}"],
        "validate": [f"{times[half]}/{times[three_quarters - 1]}"],
        "test": [f"{times[three_quarters]}/{times[-1]}"],
    }
    # A quarter of one day has no frames to spare for a buffer.
    overrides = {
        "leads": 4,
        "buffer": 0,
        "epochs": 6,
        "steps_per_epoch": 100,
        "validation_windows": 6,
    }
    run = trained(folder / "smoke", day, split=split, overrides=overrides)
    nowcast = gustfront.forecast(day, run, at=times[three_quarters + 7], out=folder / "smoke.nc")
    gustfront.plot(nowcast, folder / "smoke.png", observed=day)
    scores = gustfront.verify(day, ["extrapolation", "haze", run])
    gustfront.report(scores, folder / "camp-fire")
    print(split)
    show(scores)


if __name__ == "__main__":
    {"simulated": simulated, "camp-fire": camp_fire}[sys.argv[1]](Path(sys.argv[2]))
