# Copy this to .github/workflows/skills.yml in the repository that holds your skills. See docs/git.md.
# It needs the repository variable SKILLNOTE_URL and the secret SKILLNOTE_TOKEN.
name: Skills

on:
  pull_request:
  push:
    branches: [main]
  # To have the job agent-eval also measure changes that were made in the browser:
  # schedule: [{cron: "17 * * * *"}]

permissions:
  contents: read

env:
  SKILLS: skills  # The folder that holds all the collection's skills.
  COLLECTION: team
  SKILLNOTE_URL: ${{ vars.SKILLNOTE_URL }}

jobs:
  preview:
    # A pull request from a fork or from Dependabot does not get the secret.
    if: >-
      github.event_name == 'pull_request' && github.actor != 'dependabot[bot]'
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
      - name: Install the client
        run: |
          curl -fsS "${SKILLNOTE_URL%/}/client/install.sh" -o "$RUNNER_TEMP/install.sh"
          sh "$RUNNER_TEMP/install.sh"
          echo "$HOME/.local/bin" >> "$GITHUB_PATH"
      - name: Preview the push
        env:
          SKILLNOTE_TOKEN: ${{ secrets.SKILLNOTE_TOKEN }}
        run: >-
          skillnote push "$SKILLS" --collection "$COLLECTION" --prune --dry-run
          --format github --summary "$GITHUB_STEP_SUMMARY"
      - name: Audit what agents would load in this repository
        if: hashFiles('.skillnote.json') != ''
        env:
          SKILLNOTE_TOKEN: ${{ secrets.SKILLNOTE_TOKEN }}
        run: skillnote audit

  push:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: skillnote-push
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.ref_name }}  # The branch's tip, so that running an old job again undoes nothing.
          lfs: true
          persist-credentials: false
      - name: Install the client
        run: |
          curl -fsS "${SKILLNOTE_URL%/}/client/install.sh" -o "$RUNNER_TEMP/install.sh"
          sh "$RUNNER_TEMP/install.sh"
          echo "$HOME/.local/bin" >> "$GITHUB_PATH"
      - name: Push
        env:
          SKILLNOTE_TOKEN: ${{ secrets.SKILLNOTE_TOKEN }}
        run: >-
          skillnote push "$SKILLS" --collection "$COLLECTION" --prune
          --format github --summary "$GITHUB_STEP_SUMMARY"

  # Optional: measures each waiting change in Claude Code. See docs/agent-evals.md. It needs the variable
  # SKILLNOTE_PACKAGE, and the secrets SKILLNOTE_CHECKER_TOKEN and ANTHROPIC_API_KEY.
  agent-eval:
    needs: push
    if: ${{ !cancelled() && github.event_name != 'pull_request' && vars.SKILLNOTE_PACKAGE != '' }}
    runs-on: ubuntu-latest
    concurrency: skillnote-agent-eval
    steps:
      - name: Install SkillNote, the agent and its sandbox
        env:
          SKILLNOTE_PACKAGE: ${{ vars.SKILLNOTE_PACKAGE }}
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap socat
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0  # Ubuntu keeps bubblewrap from starting otherwise.
          pipx install "$SKILLNOTE_PACKAGE"
          npm install --global @anthropic-ai/claude-code
      - name: Measure the waiting changes
        env:
          SKILLNOTE_TOKEN: ${{ secrets.SKILLNOTE_CHECKER_TOKEN }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: >-
          skillnote eval --waiting "$COLLECTION" --agent claude-code --transcripts transcripts
          --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: transcripts
          path: transcripts
          if-no-files-found: ignore
