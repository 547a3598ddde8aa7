# Reading, editing the workspace, and ordinary build, test and inspection commands are allowed.
# The rest asks, the network included.
default: approve
network: { otherwise: approve }
rules:
  - tools: [message_user, deliver, delegate, storage]
    verdict: allow

  # Files
  - tools: [Read, Write, Edit]
    paths: ["/workspace/**/.env.example", "/workspace/**/.env.sample", "/workspace/**/.env.template"]
    verdict: allow
  - tools: [Read, Write, Edit, Bash]
    paths: [.env, .env.local, ".env.*.local", ".env.prod*", ".env.dev*", ".env.stag*", .envrc, .ssh, .aws, .gnupg, .kube,
            .netrc, .npmrc, .pypirc, .pgpass, .git-credentials, credentials.json, "secrets.{json,yaml,yml,toml}",
            id_rsa, id_ecdsa, id_ed25519, "*.pem", "*.p12", "*.pfx", /etc/shadow]
    verdict: approve
    reason: the file may hold secrets
  # As an argument, `.key` is more often a field in a query than a file.
  - tools: [Read, Write, Edit]
    paths: [".env.*", "*.key"]
    verdict: approve
    reason: the file may hold secrets
  - tools: [Read]
    paths: [/dev/tcp, /dev/udp]
    verdict: approve
    reason: it uses the network
  - tools: [Write, Edit]
    paths: [.git]
    verdict: approve
    reason: it changes Git's own files
  - tools: [Read, Glob, Grep]
    verdict: allow
  - tools: [Write, Edit]
    paths: ["/workspace/**", "/tmp/**"]
    verdict: allow

  # Commands that ask, though their programs are allowed below
  - tools: Bash
    commands:
      - git push
      - npm|pnpm|yarn|bun|cargo|poetry|uv|gem publish|unpublish|yank|push|login
      - make|just|mvn|mvnw|gradle|gradlew|rake deploy|publish|release
      - make|mvn|mvnw|gradle|gradlew * deploy|publish
      - npm|pnpm|yarn|bun run deploy|publish|release
      - twine upload
      - python|python3 -m twine
    verdict: approve
    reason: it publishes
  - tools: Bash
    commands:
      - curl|wget|ssh|scp|sftp|rsync|nc|gh
      - git clone|fetch|pull
      - pip|pip3 install|download
      - python|python3 -m pip install|download
    verdict: approve
    reason: it uses the network
  - tools: Bash
    commands: [sudo|su|doas]
    verdict: approve
    reason: it asks for more privilege
  - tools: Bash
    commands: [git reset --hard, git clean, git stash drop|clear]
    verdict: approve
    reason: it discards work

  # Commands that are allowed. A wrapper such as `env` or `xargs` is judged together with the command that it runs.
  - tools: Bash
    verdict: allow
    commands:
      # The shell
      - cd|pushd|popd|pwd|echo|printf|true|false|:|test|[|export|unset|set|local|declare|read|shift|exit|return|break
      - continue|wait|sleep|trap|type|which|command|exec|eval|source|.|jobs|kill|ulimit|mapfile
      - env|time|timeout|nice|nohup|stdbuf|xargs|sh|bash
      # Looking
      - ls|tree|find|fd|cat|head|tail|less|nl|tac|wc|file|stat|du|df|grep|egrep|fgrep|rg|ag|diff|cmp|comm
      - sort|uniq|cut|tr|paste|join|column|fold|rev|sed|awk|jq|yq|xxd|od|hexdump|strings|base64|iconv|expr|bc|seq
      - basename|dirname|realpath|readlink|md5sum|sha1sum|sha256sum|date|uname|whoami|id|hostname|nproc|free|ps|pgrep
      - printenv|lsof|ldd|nm|objdump|readelf|cloc|tokei|zcat
      # Changing files
      - mkdir|touch|cp|mv|ln|chmod|tee|patch|rmdir|mktemp|tar|zip|unzip|gzip|gunzip|dos2unix
      # Git
      - git status|diff|log|show|blame|grep|shortlog|describe|reflog|ls-files|ls-tree|cat-file|rev-parse|rev-list
      - git add|commit|branch|tag|checkout|switch|restore|reset|stash|merge|rebase|cherry-pick|revert|apply|mv|rm|init
      - git merge-base|check-ignore|bisect|format-patch|worktree|--version
      - git remote -v
      - git submodule status
      - git config --get|--list|-l|user.name|user.email
      - git --no-pager status|diff|log|show|blame|grep|branch
      - git -C * status|diff|log|show|blame|grep|branch|ls-files|rev-parse|add|commit
      # Building and testing
      - make|cmake|ctest|ninja|meson|just|bazel|cc|c++|gcc|g++|clang|clang++|clang-format|clang-tidy|pkg-config|gdb|valgrind
      - cargo build|check|test|nextest|bench|run|clippy|fmt|fix|doc|tree|metadata|clean|init|new|--version
      - cargo +* build|check|test|bench|run|clippy|fmt|doc|miri
      - rustc|rustfmt
      - go build|test|vet|run|fmt|generate|list|doc|env|version|tool|clean
      - gofmt|goimports|golangci-lint|staticcheck
      - python|python3|pytest|tox|nox|coverage|ruff|black|isort|flake8|pylint|mypy|pyright
      - pip|pip3 list|show|freeze|check|--version
      - uv|poetry|pipenv|pdm|hatch run
      - node|npx|tsc|tsx|ts-node|jest|vitest|mocha|eslint|prettier|biome|vite|webpack|esbuild
      - playwright test
      - npm|pnpm|yarn|bun test|run|exec|start|build|lint|typecheck|ls|list|why|--version|-v
      - deno test|run|check|lint|fmt|task
      - java|javac|kotlinc|mvn|gradle|sbt
      - dotnet build|test|run|format|clean|--version|--info
      - ruby|rake|rspec|rubocop|rails|php|phpunit|phpstan|perl|prove|lua|Rscript|sqlite3|shellcheck|shfmt|protoc
      - bundle exec
      - swift|zig|dart|flutter|cabal|stack|mix build|test|run|compile|format|analyze
      # The project's own programs
      - "./**/gradlew|./**/mvnw|./**/configure|./**/a.out|./**/*test*|./**/*build*|./**/*lint*|./**/*check*"
      - ./**/target/**|./**/build/**|./**/node_modules/.bin/*|./**/vendor/bin/*|./**/.venv/bin/*|./**/venv/bin/*
      - ./bin/rails|./bin/rake|./bin/rspec|./manage.py
  - tools: Bash
    commands: [rm]
    paths: ["/workspace/*", "/workspace/*/**", "/tmp/*", "/tmp/*/**"]
    verdict: allow
