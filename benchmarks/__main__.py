"""python -m benchmarks [NAME ...] [--short] [--model NAME] [--base-url URL] [--seed N]"""

import argparse
import asyncio
import json
import os
import platform

from benchmarks import experiment, large_repository, load, panel, peers, proof, replicas
from superagent.cli.common import model_table

ALL = {
    benchmark.__name__: benchmark
    for benchmark in (
        experiment.experiment,
        *(peers.step_cost, peers.first_request, peers.wake_many),
        *(load.router_under_load, load.stopping, load.idle, load.start_up, load.many_repositories),
        panel.panel_pages,
        large_repository.large_repository,
        proof.proof,
        *(replicas.throughput, replicas.takeover, replicas.chaos, replicas.failed_commits),
    )
}
SHORT = ("experiment", "step_cost", "first_request", "stopping", "idle")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints one line of JSON for each benchmark.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(ALL)}")
parser.add_argument("--short", action="store_true", help="fewer and smaller runs, whose figures are rougher")
parser.add_argument("--model", default="", help="run the experiment on a real model, at real speed and real cost")
parser.add_argument("--base-url", default="")
parser.add_argument("--seed", type=int, default=0, help="for the chaos run")
options = parser.parse_args()
options.model = model_table(options.model, options.base_url)
if unknown := set(options.names) - ALL.keys():
    parser.error(f"there is no benchmark {min(unknown)}")

print(json.dumps({"cores": os.cpu_count(), "machine": platform.machine(), "python": platform.python_version()}))
usual = ["experiment"] if options.model else SHORT if options.short else ALL
for benchmark in map(ALL.get, options.names or usual):
    result = asyncio.run(benchmark(options))
    print(json.dumps({benchmark.__name__: result}), flush=True)
