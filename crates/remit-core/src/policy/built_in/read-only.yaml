# The agent may look, talk and deliver. It changes nothing, runs nothing and reaches nothing outside.
default: deny
rules:
  - tools: [Read]
    paths: ["**/.env.example", "**/.env.sample", "**/.env.template"]
    verdict: allow
  - tools: [Read]
    paths: [.env, ".env.*", .ssh, .aws, .gnupg, .kube, .netrc, .pypirc, .git-credentials, id_rsa, id_ed25519, "*.pem", "*.key"]
    verdict: approve
    reason: the file may hold secrets
  # A child task has the same policy.
  - tools: [Read, Glob, Grep, message_user, deliver, delegate]
    verdict: allow
