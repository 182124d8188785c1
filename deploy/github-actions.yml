# Copy this to .github/workflows/ in your server's repository, and fill in OWNER, COMMIT and SERVER.
name: gauntlet-farm

on:
  pull_request:
  push:
    branches: [main]

permissions:
  actions: read # For the SARIF, in a private repository.
  contents: read
  security-events: write # For the SARIF.

env:
  SERVER: server.py

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"

      # Install your server's own dependencies here.

      - name: Storm
        uses: OWNER/gauntlet-farm@COMMIT
        with:
          server: python ${{ env.SERVER }}
          args: --rate 50 --duration-secs 20 --warmup-secs 2 --threshold-p95-ms 250 --max-error-rate 1
          reports: reports

      - name: Fuzz
        if: ${{ !cancelled() }}
        uses: OWNER/gauntlet-farm@COMMIT
        with:
          job: fuzz
          server: python ${{ env.SERVER }}
          args: --fail-on medium --ignore sdk
          reports: reports

      - name: Check out the base branch
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        uses: actions/checkout@v7
        with:
          ref: ${{ github.base_ref }}
          path: baseline

      - name: Fail on a slowdown
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        uses: OWNER/gauntlet-farm@COMMIT
        with:
          server: python ${{ env.SERVER }}
          against: python baseline/${{ env.SERVER }}
          reports: reports/against

      - name: Upload the findings
        if: ${{ !cancelled() && hashFiles('reports/fuzz.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: reports/fuzz.sarif
          category: gauntlet-farm

      - name: Keep the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: gauntlet-farm
          path: reports
