# Put this in .github/workflows, and night.sh in .github.
name: Flyball's night
on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
concurrency: flyball-night
permissions:
  contents: write
  issues: read
  pull-requests: write
jobs:
  night:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install
        env:
          FLYBALL_GIT: ${{ vars.FLYBALL_GIT }}
        run: sudo apt-get install -y bubblewrap && cargo install --locked --git "$FLYBALL_GIT" flyball-cli
      # The cache holds the pool, and what earlier nights have passed or failed.
      - uses: actions/cache/restore@v4
        with:
          path: ~/flyball-state
          key: flyball-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: flyball-
      - name: Work
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
        run: |
          export XDG_STATE_HOME=~/flyball-state FLYBALL_STATE=~/flyball-state/runs
          flyball pool set nights --usd 10 --per day
          sh .github/night.sh
          flyball summary --since 12h
      # Work that could not be published would otherwise go with this machine.
      - if: failure()
        run: git bundle create night.bundle --branches=flyball
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          path: night.bundle
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: ~/flyball-state
          key: flyball-${{ github.run_id }}-${{ github.run_attempt }}
