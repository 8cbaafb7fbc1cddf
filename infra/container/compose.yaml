# LOGS=/path/of/your/logs docker compose -f infra/container/compose.yaml up
# PostgreSQL has no network and is reached through its socket. jobcast listens on the host's loopback.
name: jobcast
services:
  postgres:
    image: docker.io/library/postgres:15
    network_mode: none
    environment:
      POSTGRES_USER: jobcast
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    healthcheck:
      test: [CMD, pg_isready, --username=jobcast, --host=127.0.0.1]
      interval: 5s
      retries: 20
    restart: unless-stopped
  jobcast:
    build:
      context: ../..
      dockerfile: infra/container/Containerfile
    network_mode: host
    init: true
    environment:
      JOBCAST_DATABASE_URL: postgresql://jobcast@/jobcast?host=/var/run/postgresql
    volumes:
      - home:/var/lib/jobcast
      - socket:/var/run/postgresql
      - ${LOGS:?name the folder of the scheduler's logs}:/logs:ro
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 60s
    restart: unless-stopped
volumes:
  database:
  home:
  socket:
