# Reading, editing the workspace, and ordinary build, test and inspection commands are allowed.
# The rest asks, the network included.
default: approve
network: { otherwise: approve }
rules:
  - tools: [message_user, deliver, delegate, browser, storage]
    verdict: allow

  # Files
  - tools: [Read, Write, Edit]
    paths: ["/workspace/**/.env.example", "/workspace/**/.env.sample", "/workspace/**/.env.template"]
    verdict: allow
  # These show a file's name at most.
  - tools: Bash
    commands: [echo|printf|ls|test|stat, "[", git check-ignore]
    verdict: allow
  - tools: [Read, Write, Edit, Bash]
    paths: [.env, .env.local, ".env.*.local", ".env.prod*", ".env.dev*", ".env.stag*", .envrc, .ssh, .aws, .gnupg, .kube,
            .netrc, .npmrc, .pypirc, .pgpass, .git-credentials, credentials.json, "secrets.{json,yaml,yml,toml}",
            id_rsa, id_ecdsa, id_ed25519, "*.pem", "{server,client,private,tls,master}.key", "*.p12", "*.pfx", /etc/shadow]
    verdict: approve
    reason: the file may hold secrets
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
  - tools: Bash
    commands: [rm|mv|tee]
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
      - git remote add|set-url
      - npm|pnpm|yarn|bun|cargo|poetry|uv|gem publish|unpublish|yank|push|login
      - npm|pnpm|yarn|bun run deploy|publish|release
      - twine upload
      - mkdocs gh-deploy
      - cargo xtask deploy|publish|release
      - "*deploy*|*publish*|release|release.*"
      - python* -m twine upload
    verdict: approve
    reason: it publishes
  # `paths` finds a target wherever it stands among the arguments.
  - tools: Bash
    commands: [make|just|mvn|mvnw|gradle|gradlew|sbt|ant|lein|rake|task|nx|turbo|ng|gulp|sh|bash]
    paths: ["deploy*", "publish*", "*:deploy", "*:publish", ./release, release.sh]
    verdict: approve
    reason: it publishes
  - tools: Bash
    commands:
      - curl|wget|ssh|scp|sftp|rsync|nc|gh
      - git clone|fetch|pull
      - git remote update|prune|show
      - pip|pip3 install|download
      - python* -m pip install|download
    verdict: approve
    reason: it uses the network
  - tools: Bash
    commands: [sudo|su|doas]
    verdict: approve
    reason: it asks for more privilege
  - tools: Bash
    commands: [git reset --hard, git clean -f|--force, git stash drop|clear]
    verdict: approve
    reason: it discards work

  # Commands that are allowed. A wrapper such as `env` or `xargs` is judged together with the command that it runs.
  - tools: Bash
    verdict: allow
    commands:
      # The shell
      - cd|pushd|popd|pwd|true|false|:|export|unset|set|shopt|local|declare|readonly|let|read|mapfile|shift|exit|return
      - break|continue|wait|sleep|trap|type|which|whereis|command|exec|eval|source|.|jobs|disown|kill|pkill|ulimit|umask
      - env|time|timeout|nice|nohup|setsid|stdbuf|taskset|flock|xargs|xvfb-run|sh|bash|dash|zsh
      # Looking
      - tree|find|fd|fdfind|cat|bat|head|tail|less|more|nl|tac|wc|file|du|df|grep|egrep|fgrep|zgrep|rg|ag|ack|ast-grep
      - diff|diff3|diffstat|cmp|comm|sort|uniq|shuf|cut|tr|paste|join|column|fold|fmt|expand|rev|sed|awk|gawk|jq|yq
      - xmllint|xxd|od|hexdump|strings|base64|iconv|envsubst|expr|bc|seq|yes|numfmt|basename|dirname|realpath|readlink
      - md5sum|shasum|sha1sum|sha256sum|sha512sum|cksum|zcat|cloc|tokei|ctags|man
      - date|uname|arch|whoami|id|groups|hostname|nproc|lscpu|free|uptime|locale|getconf|printenv|ps|pgrep|lsof|ss|netstat
      - dpkg -l|-L|-s|-S
      # Changing files
      - mkdir|touch|cp|mv|ln|chmod|tee|patch|rmdir|mktemp|mkfifo|split|truncate|rename|dos2unix
      - tar|zip|unzip|gzip|gunzip|bzip2|xz|zstd
      # Git
      - git status|diff|log|show|blame|grep|shortlog|describe|reflog|ls-files|ls-tree|cat-file|rev-parse|rev-list|help
      - git add|commit|branch|tag|checkout|switch|restore|reset|stash|merge|rebase|cherry-pick|revert|apply|am|mv|rm|init
      - git merge-base|clean|bisect|format-patch|worktree|archive|show-ref|for-each-ref|name-rev|diff-tree|diff-index
      - git range-diff|cherry|check-attr|hash-object|count-objects|symbolic-ref|fsck|remote|version|--version
      - git submodule status
      - git config --get|--list|-l|user.name|user.email
      - git --no-pager status|diff|log|show|blame|grep|branch|tag|stash
      - git -C * status|diff|log|show|blame|grep|branch|ls-files|rev-parse|add|commit|checkout|stash|init
      - git -c user.* -c user.* commit
      # C and C++
      - make|gmake|cmake|ctest|ninja|meson|just|task|bazel|scons|autoreconf|autoconf|automake|pkg-config|flex|bison
      - cc|c++|gcc|g++|gcc-*|g++-*|clang|clang++|clang-*|gfortran|as|nasm|ld|ar|ranlib|strip|cppcheck|gcov|lcov|doxygen
      - gdb|lldb|valgrind|strace|ltrace|perf|hyperfine|ldd|nm|objdump|readelf|size|addr2line|c++filt
      # Rust and Go
      - cargo build|check|test|nextest|bench|run|clippy|fmt|fix|doc|tree|metadata|clean|init|new|remove|b|c|t|r
      - cargo expand|insta|miri|llvm-cov|tarpaulin|machete|xtask|--offline|--locked|--version|-V|-q
      - cargo +* build|check|test|bench|run|clippy|fmt|doc|miri
      - rustc|rustfmt|rustdoc|mdbook
      - rustup show|which|--version
      - go build|test|vet|run|fmt|fix|generate|list|doc|env|version|tool|clean|work
      - go mod tidy|verify|graph|why|init|edit
      - gofmt|gofumpt|goimports|golangci-lint|staticcheck|gotestsum|gopls|mockgen
      # Python
      - python|python2|python3|python3.*|pypy3|/usr/**/bin/python*|/opt/**/bin/python*|ipython|jupyter|cython
      - pytest|py.test|tox|nox|behave|coverage|ruff|black|isort|autopep8|yapf|flake8|pyflakes|pycodestyle|pylint|bandit
      - mypy|pyright|ty|pre-commit|sphinx-build|mkdocs|uvicorn|gunicorn|flask|django-admin|alembic|virtualenv
      - pip|pip3 list|show|freeze|check|--version
      - uv|poetry|pipenv|pdm|hatch run|test|show|check|tree|build|venv|env|version|--version
      - uv pip list|show|freeze|check|tree
      - conda list|info|activate|--version
      - conda env list
      # JavaScript
      - node|npx|bunx|tsc|vue-tsc|tsx|ts-node|jest|vitest|mocha|ava|karma|c8|nyc|eslint|prettier|biome|stylelint|sass
      - vite|webpack|rollup|esbuild|tsup|babel|next|nuxt|astro|ng|nx|turbo|gulp|grunt|tailwindcss
      - playwright|cypress test|run
      - prisma generate|validate|format
      - npm|pnpm|yarn|bun t|test*|run|run-script|exec|start|dev|build*|lint*|format*|check*|typecheck|pack|init
      - npm|pnpm|yarn|bun ls|list|why|explain|pkg|--version|-v
      - npm|pnpm|yarn --prefix|--filter|--cwd|-C|-F|-w|workspace * test|run|build|lint|typecheck
      - pnpm|yarn jest|vitest|mocha|tsc|eslint|prettier
      - pnpm -r test|run|build|lint
      - deno test|run|check|lint|fmt|task|eval|--version
      # Other languages
      - java|javac|javap|jar|kotlin|kotlinc|ktlint|scala|scalac|scalafmt|groovy|clojure|lein|mvn|gradle|ant|sbt
      - dotnet build|test|run|format|clean|new|list|sln|--version|--info
      - ruby|rake|rspec|rubocop|rails|php|phpunit|phpstan|phpcs|php-cs-fixer|psalm|perl|prove|lua|luajit|busted
      - bundle exec|list|check|--version
      - R|Rscript|julia|elixir|erl|erlc|ghc|runghc|hlint|ocaml|swiftc|nim|bats|shellcheck|shfmt
      - swift|zig|dart|flutter|cabal|stack|dune|mix|rebar3|composer build|test|run|compile|format|fmt|analyze|validate
      # Data and documents
      - sqlite3|duckdb|protoc|yamllint|markdownlint|actionlint|hadolint|codespell|typos|pandoc|pdftotext|dot
      - terraform|tofu|helm|buf validate|fmt|lint|template
      # The project's own programs, and those that it builds
      - ./**|/tmp/**
  - tools: Bash
    commands: [rm]
    paths: ["/workspace/*", "/workspace/*/**", "/tmp/*", "/tmp/*/**"]
    verdict: allow
