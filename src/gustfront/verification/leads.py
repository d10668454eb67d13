"""Scoring one lead of one case. Several threads may do this at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.station_forecasts import DISTRIBUTION
from gustfront.verification.metrics.dust import dust_sums
from gustfront.verification.metrics.fields import ObservedField, ScoredField, Sums
from gustfront.verification.metrics.masks import masked
from gustfront.verification.metrics.probabilities import ensemble_sums, total_sums
from gustfront.verification.metrics.spectra import radial_spectrum
from gustfront.verification.metrics.stations import distribution_sums
from gustfront.verification.metrics.sums import Comparison, compare_fields, cut_to
from gustfront.verification.plan import Job


@dataclass
class LeadScorer:
    job: Job
    on_main_grid: bool
    _latest: dict[int, ScoredField] = field(default_factory=dict)

    def score(
        self, lead: int, answers: Sequence[Lead], truth: ObservedField, weather: Mapping[str, Field]
    ) -> tuple[Comparison, Sums]:
        """The scores' sums, and the diagnostics. `weather` is that at the start of the case."""
        job, answers = self.job, [cut_to(truth, answer) for answer in answers]
        fields = [
            truth.prepare_forecast(a.field, self._latest.get(m)) for m, a in enumerate(answers)
        ]
        self._latest = dict(enumerate(fields))
        comparison = compare_fields(answers, fields, truth, job.probabilistic)
        common, diagnostics = comparison.common, {}
        distributions = job.at_stations and any(DISTRIBUTION in each.extras for each in answers)
        if job.ensemble and all(answer.members is None for answer in answers):
            raise GustfrontError("none of the models gives members", "leave out --members")
        for model, (answer, sums) in enumerate(zip(answers, comparison.sums, strict=True)):
            if job.of_totals:
                sums |= total_sums(answer, common, sums["moments"])
            if distributions:
                sums |= distribution_sums(answer, common)
            if job.ensemble and answer.members is None:
                sums["crps"] = sums["moments"][5]  # of a single member, it is the absolute error
            elif job.ensemble and answer.members is not None:
                crps, ranks = ensemble_sums(answer.members, common)
                sums["crps"], diagnostics[f"ranks/{model}/{len(answer.members)}"] = (
                    np.array(crps),
                    ranks,
                )
        if job.settings.quantity.hazard == "dust" and common.count:
            diagnostics |= dust_sums(answers, comparison.errors, common, weather)
        if self.on_main_grid and lead in job.spectrum_leads:
            # Pixels that do not count hold nothing, in every field alike.
            nothing = np.float32(job.settings.quantity.nothing)
            maps = (masked(each.values - nothing, common.mask) for each in (truth, *fields))
            power = np.array([radial_spectrum(each, job.grid.shape) for each in maps])
            diagnostics |= {f"spectra/{lead}": power, f"spectrum_count/{lead}": np.ones(())}
        return comparison, diagnostics
