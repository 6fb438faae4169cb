# Copy this to .github/workflows/, and set the three values under `env`.
name: Evaluate a plugin

# Not pull_request_target: this job needs no secret and no right to write.
on:
  pull_request:
    paths: ["plugins/**"]

permissions:
  contents: read

env:
  TENSORMILL_GIT: ${{ vars.TENSORMILL_GIT }} # the URL of Tensormill's repository
  PLUGIN: plugins/my-plugin.wasm
  SUITE: plugins/suite.toml

jobs:
  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      # The suite comes from the base branch, so that a pull request cannot loosen it.
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: trusted
          persist-credentials: false
      # Only the built plugin is taken from here. Building it would run the stranger's build.rs.
      - uses: actions/checkout@v5
        with:
          path: untrusted
          persist-credentials: false

      - uses: actions/cache@v4
        id: installed
        with:
          path: ~/.cargo/bin/tensormill
          key: tensormill-${{ runner.os }}-${{ env.TENSORMILL_GIT }}
      - if: steps.installed.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$TENSORMILL_GIT" tensormill-cli

      - name: Evaluate
        run: |
          # The runner is not to take a plugin's words for workflow commands.
          echo "::stop-commands::$(openssl rand -hex 16)"
          status=0
          tensormill eval "untrusted/$PLUGIN" --suite "trusted/$SUITE" \
            --junit junit.xml --markdown summary.md || status=$?
          if [ -f summary.md ]; then cat summary.md >> "$GITHUB_STEP_SUMMARY"; fi
          exit "$status"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: plugin-report
          path: junit.xml
