#!/bin/sh
# One night's work in the current repository: the issues labelled `chore` become pull requests.
# The checks and the worker come from its flyball.toml, and the money from the pool `nights`.
set -eu

git fetch --quiet origin
id=night-$(date +%Y-%m-%d-%H%M%S)

# A run that fails, waits or runs out of money has still delivered what passed. Only 2 is an error of usage.
flyball run --id "$id" --backlog label:chore --base "origin/${BRANCH:-main}" --pool nights || [ $? -ne 2 ]

# With nothing left to do there is no run.
if flyball show "$id" >/dev/null 2>&1; then
  flyball publish "$id" --each
fi
