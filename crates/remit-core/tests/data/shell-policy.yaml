default: approve
rules:
  - tools: [Write, Edit]
    paths: "**/.env"
    verdict: deny
  - tools: [Write, Edit]
    paths: /workspace/**
    verdict: allow
  - { tools: Bash, commands: touch, verdict: deny }
  - { tools: Bash, commands: git push, verdict: approve }
  - tools: Bash
    commands: [git status, git log, git commit, cargo test, grep, ls, cat, echo, cd, find, xargs, env, timeout]
    verdict: allow
