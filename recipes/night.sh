#!/bin/sh
# One night's work in the current repository: the issues labelled `chore` become pull requests.
# The checks and the worker come from its flyball.toml, and the money from the pool `nights`.
set -eu

id=night-$(date +%Y-%m-%d-%H%M%S)

status=0
flyball run --id "$id" --backlog label:chore --base "origin/${BRANCH:-main}" --pool nights || status=$?

# With no run, either nothing was left to do or it could not start.
flyball show "$id" >/dev/null 2>&1 || exit "$status"

# A run that has failed, waits or is out of money has still delivered what passed.
flyball publish "$id" --each
