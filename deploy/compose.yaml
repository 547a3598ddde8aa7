# One server with PostgreSQL. See docs/packages.md.
name: remit
services:
  remit:
    build: { context: .., dockerfile: deploy/Dockerfile }
    init: true
    restart: unless-stopped
    # Longer than drain_seconds.
    stop_grace_period: 40s
    ports: ["127.0.0.1:7878:7878"]
    environment:
      REMIT_DATABASE: postgres://remit:${POSTGRES_PASSWORD:?set it in deploy/.env}@database/remit?sslmode=disable
      REMIT_SEALING_KEY: ${REMIT_SEALING_KEY:?set it in deploy/.env}
      REMIT_OWNER_TOKEN: ${REMIT_OWNER_TOKEN:?set it in deploy/.env}
      REMIT_ADMIN_TOKEN: ${REMIT_ADMIN_TOKEN:?set it in deploy/.env}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    volumes: ["remit:/var/lib/remit"]
    cap_drop: [ALL]
    # Docker's defaults forbid the namespaces that sandboxes are made of. Each sandbox has a seccomp filter of its own.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined, no-new-privileges=true]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7878/readyz"]
    depends_on:
      database: { condition: service_healthy }
  database:
    image: docker.io/library/postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: remit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=remit]
      interval: 2s
      retries: 60
volumes:
  remit:
  database:
