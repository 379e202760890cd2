# PostgreSQL, two replicas behind a proxy, and one runner. Put your superagent.toml beside this file, and
# POSTGRES_PASSWORD, SUPERAGENT_TOKEN, the model's key and the Sources' secrets in .env. Then:
#
#   docker compose up -d proxy
#   echo "RUNNER_TOKEN=$(docker compose exec -T one superagent machines add runner)" >> .env
#   docker compose up -d
#
# Ubuntu 24.04 keeps even an unconfined container from making namespaces, and then the runner cannot start. There, first:
#
#   sudo install -m644 ../src/superagent/machine/bwrap.apparmor /etc/apparmor.d/superagent-bwrap
#   sudo apparmor_parser -r /etc/apparmor.d/superagent-bwrap
name: superagent

x-replica: &replica
  build: ..
  command: [serve, --log-json]
  restart: unless-stopped
  env_file: .env
  environment:
    SUPERAGENT_SERVER__DATABASE_URL: postgresql://postgres@database/postgres
    SUPERAGENT_SERVER__RUN_COMMANDS: "false"
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    SUPERAGENT_TOKEN: ${SUPERAGENT_TOKEN:?set it in .env}
  volumes: ["./superagent.toml:/home/superagent/superagent.toml:ro"]
  networks: [inside, outside]
  depends_on:
    database: { condition: service_healthy }

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [inside]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 30

  one: *replica
  two: *replica

  proxy:
    image: caddy:2
    restart: unless-stopped
    configs: [{ source: proxy, target: /etc/caddy/Caddyfile }]
    ports: ["127.0.0.1:8787:8787"]
    networks: [outside]
    depends_on: [one, two]

  runner:
    build:
      context: ..
      dockerfile: deploy/runner.Dockerfile
      # Set CI_IMAGE in .env to the image that your CI runs on, such as node:22-bookworm or golang:1.24-bookworm.
      args: ["CI_IMAGE=${CI_IMAGE:-python:3.12-bookworm}"]
    command: [daemon, --server, "http://127.0.0.1:8787", --state-dir, state, --network]
    restart: unless-stopped
    environment:
      SUPERAGENT_MACHINE_TOKEN: ${RUNNER_TOKEN:-}
    volumes: ["runner:/home/superagent"]
    # In the proxy's network, the service is on loopback and needs no TLS.
    network_mode: service:proxy
    # bubblewrap makes namespaces and mounts /proc, which Docker's default profiles forbid.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

configs:
  proxy:
    content: |
      {
        admin off
      }
      :8787 {
        reverse_proxy one:8787 two:8787 {
          lb_try_duration 5s
          health_uri /healthz
          health_interval 2s
        }
      }

networks:
  inside: { internal: true }
  outside: {}

volumes:
  database: {}
  runner: {}
