"""Time and peak memory of every command, call and endpoint, at the usual size and ten times it."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import in_a_new_process, print_table
from benchmarks.everything.jobs import PARTS
from benchmarks.everything.processes import PROCESSES
from benchmarks.everything.timing import build_inputs, job_row


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.everything", description=__doc__)
    parts = ", ".join([*PROCESSES, *PARTS, "http"])
    parser.add_argument("names", nargs="*", help=f"parts ({parts}), or words in the jobs' names")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs between runs")
    parser.add_argument("--rough", action="store_true", help="only the calls, and in CPU time")
    given = parser.parse_args()

    def wanted(part: str, job: str = "") -> bool:
        names = [name for name in given.names if name == part or name not in parts.split(", ")]
        return not given.names or any(n == part or n in job.replace("`", "") for n in names)

    with tempfile.TemporaryDirectory() as scratch:
        for part in filter(wanted, PROCESSES):
            PROCESSES[part](Path(scratch))
        folder = (given.inputs or Path(scratch)).resolve()
        for part, jobs in PARTS.items():
            chosen = [job.name for job in jobs(1) if wanted(part, job.name)]
            if chosen:
                in_a_new_process(build_inputs, folder, part, chosen)
                print_table([job_row(folder, part, name, given.rough) for name in chosen])
    if wanted("http"):
        from benchmarks import service_endpoints

        service_endpoints.main()


if __name__ == "__main__":
    main()
