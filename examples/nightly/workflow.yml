# Copy to .github/workflows/nightly.yml, and nightly.sh to the top of the repository.
# In the repository's settings, set the source of Pages to "GitHub Actions".
name: nightly benchmarks

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: nightly-benchmarks

permissions:
  contents: read

jobs:
  sweep:
    runs-on: self-hosted # with a GPU, and the same model every night
    outputs:
      status: ${{ steps.night.outputs.status }}
    steps:
      - uses: actions/checkout@v4

      - name: Install
        run: |
          python3 -m venv .venv
          .venv/bin/pip install -r requirements.txt # benchrun, and what the suite imports

      - uses: actions/cache/restore@v4
        with:
          path: bench
          key: bench-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: bench-

      - name: Sweep and compare
        id: night
        # The run's number survives "Re-run jobs", which therefore resumes.
        run: |
          export BENCHRUN=.venv/bin/benchrun NIGHT="$GITHUB_RUN_NUMBER"
          status=0
          timeout 5h ./nightly.sh bench suite.toml || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          if [ -f bench/site/verdict.md ]; then cat bench/site/verdict.md >> "$GITHUB_STEP_SUMMARY"; fi
          [ "$status" -le 1 ]

      - uses: actions/cache/save@v4
        if: always()
        with:
          path: bench
          key: bench-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: actions/upload-pages-artifact@v3
        with:
          path: bench/site

  publish:
    needs: sweep
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4

      - name: Fail if something got worse
        if: needs.sweep.outputs.status != '0'
        run: exit 1
