# Copy this to .gitlab-ci.yml in the repository that holds your skills, or include it from there. See docs/git.md.
# It needs the CI/CD variables SKILLNOTE_URL and, masked, SKILLNOTE_TOKEN.
.skillnote:
  image: python:3.13  # It has curl and git.
  variables:
    SKILLS: skills  # The folder that holds all the collection's skills.
    COLLECTION: team
  before_script:
    - installer=$(mktemp)
    - curl -fsS "${SKILLNOTE_URL%/}/client/install.sh" -o "$installer"
    - sh "$installer"
    - export PATH="$HOME/.local/bin:$PATH"

skills-preview:
  extends: .skillnote
  rules:
    # A merge request from a fork gets no variables.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  script:
    - skillnote push "$SKILLS" --collection "$COLLECTION" --prune --dry-run --summary skillnote.md
    - if [ -f .skillnote.json ]; then skillnote audit; fi
  artifacts:
    when: always
    expose_as: SkillNote preview
    paths: [skillnote.md]

skills-push:
  extends: .skillnote
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: skillnote-push
  environment: skillnote  # GitLab can then refuse to run an outdated job again.
  script:
    - skillnote push "$SKILLS" --collection "$COLLECTION" --prune

# Optional: measures each waiting change in Claude Code. See docs/agent-evals.md. It needs the variables
# SKILLNOTE_PACKAGE and, masked, SKILLNOTE_CHECKER_TOKEN and ANTHROPIC_API_KEY. The runner must allow user namespaces.
skills-agent-eval:
  extends: .skillnote
  image: node:24
  stage: .post
  rules:
    - if: $SKILLNOTE_PACKAGE && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: always
  resource_group: skillnote-agent-eval
  before_script:
    - apt-get update && apt-get install -y bubblewrap socat pipx
    - PIPX_BIN_DIR=/usr/local/bin pipx install "$SKILLNOTE_PACKAGE"
    - npm install --global @anthropic-ai/claude-code
  script:
    - export SKILLNOTE_TOKEN="$SKILLNOTE_CHECKER_TOKEN"
    - skillnote eval --waiting "$COLLECTION" --agent claude-code --transcripts transcripts --url "$CI_JOB_URL"
  artifacts:
    when: always
    paths: [transcripts]
