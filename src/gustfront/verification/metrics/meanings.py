"""What each score says, in which unit, and which way is better."""

from dataclasses import dataclass

from gustfront.verification.ranking import HIGHER, LOWER


@dataclass(frozen=True)
class Meaning:
    text: str
    scale: str
    """Its unit or range. `{unit}` stands for the quantity's."""
    ideal: float | None = None
    """None for a count, which ranks no models."""

    def line(self, unit: str, points: str = "pixels") -> str:
        """`points` names what was scored: pixels, or readings at stations."""
        scale = self.scale if unit or "{unit}" not in self.scale else "It has no unit"
        ways = {None: "", HIGHER: ", and higher is better", LOWER: ", and lower is better"}
        way = ways.get(self.ideal, f", and {self.ideal or 0:g} is best")
        return f"{self.text}. {scale}{way}.".format(unit=unit, points=points)


_SHARE, _UNIT, _COUNT = "It runs from 0 to 1", "It is in {unit}", "It is a count"
_RATIO, _UP_TO_ONE = "It is a ratio", "It is at most 1"
_TOP = "highest 20% of the forecast"

MEANINGS = {
    "csi_mean": Meaning("The mean CSI over the thresholds that were observed", _SHARE, HIGHER),
    "csi": Meaning("Hits as a share of hits, misses and false alarms", _SHARE, HIGHER),
    "pod": Meaning("The share of the observed events that were forecast", _SHARE, HIGHER),
    "far": Meaning("The share of the forecast events that did not happen", _SHARE, LOWER),
    "frequency_bias": Meaning(
        "The number of forecast events divided by the number observed", _RATIO, 1
    ),
    "hss": Meaning("The share of right answers beyond those of chance", _UP_TO_ONE, HIGHER),
    "ets": Meaning("CSI without the hits that chance would give", _UP_TO_ONE, HIGHER),
    "base_rate": Meaning("The share of the observed {points} that reach the threshold", _SHARE),
    "events": Meaning("Independent events that reach the threshold", _COUNT),
    "hits": Meaning("The {points} with an event that was forecast", _COUNT),
    "misses": Meaning("The {points} with an event that was not forecast", _COUNT),
    "false_alarms": Meaning("The {points} with a forecast event that did not happen", _COUNT),
    "correct_negatives": Meaning("The {points} with no event, forecast or observed", _COUNT),
    "coverage": Meaning("The share of the observed {points} that have a forecast", _SHARE, HIGHER),
    "csi_pool": Meaning("CSI of the highest value in each block of pixels", _SHARE, HIGHER),
    "fss": Meaning("How well the events' area agrees in squares of this side", _SHARE, HIGHER),
    "bias": Meaning("The mean of forecast minus observed", _UNIT, 0),
    "mae": Meaning("The mean size of the error", _UNIT, LOWER),
    "mse": Meaning("The mean squared error", "It is in ({unit})²", LOWER),
    "rmse": Meaning("The root mean squared error, in which large errors count most", _UNIT, LOWER),
    "r": Meaning("The correlation of forecast and observed", "It runs from -1 to 1", HIGHER),
    "r2": Meaning("The share of the observed variance that is explained", _UP_TO_ONE, HIGHER),
    "ssim": Meaning("How alike the two maps are in level and in pattern", _UP_TO_ONE, HIGHER),
    "top_jaccard": Meaning(f"The overlap of the {_TOP} and of the observed", _SHARE, HIGHER),
    "top_hit_ratio": Meaning(f"The share of the observed top 20% in the {_TOP}", _SHARE, HIGHER),
    "top_precision": Meaning(f"The share of the {_TOP} in the observed top 20%", _SHARE, HIGHER),
    "brier": Meaning("The mean squared error of the probability", _SHARE, LOWER),
    "reliability": Meaning("How far probabilities are from observed frequencies", _SHARE, LOWER),
    "roc_area": Meaning("How often an event had a higher chance than a non-event", _SHARE, HIGHER),
    "crps": Meaning(
        "The error of the whole distribution, which is MAE for one value", _UNIT, LOWER
    ),
    "volume": Meaning("All the forecast rain divided by all the observed rain", _RATIO, 1),
    "range_share": Meaning("How often the observation lay in the forecast range", _SHARE, 0.8),
}

WARNING_MEANINGS = {
    "csi": MEANINGS["csi"],
    "pod": Meaning("The share of the events that had a warning", _SHARE, HIGHER),
    "far": Meaning("The share of the warnings that no event followed", _SHARE, LOWER),
    "brier": MEANINGS["brier"],
    "notice_minutes": Meaning(
        "How long a warning had stood when its event began", "It is in minutes", HIGHER
    ),
    "cases": Meaning("Forecasts for a site whose rule was not yet met", _COUNT),
    "hits": Meaning("Cases with a warning and an event", _COUNT),
    "misses": Meaning("Cases with an event and no warning", _COUNT),
    "false_alarms": Meaning("Cases with a warning and no event", _COUNT),
    "unknown": Meaning("Cases with the status unknown, which counts as no warning", _COUNT),
}


def meaning_of(score: str) -> Meaning:
    """FSS and pooled CSI have their size in their name."""
    return MEANINGS.get(score) or MEANINGS[score.rstrip("0123456789").removesuffix("_")]


def is_count(meaning: Meaning) -> bool:
    return meaning.scale == _COUNT
