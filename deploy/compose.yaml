# In this folder: copy .env.example to .env, fill it in, then `docker compose up --build --detach`.
# `docker compose logs web` shows the link that creates the first admin.
name: skillnote

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-skillnote: &skillnote
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      EXTRAS: ${SKILLNOTE_EXTRAS-models}
  init: true
  stop_grace_period: 20s
  env_file:
    - path: .env
      required: false
  environment:
    SKILLNOTE_URL: https://${SKILLNOTE_DOMAIN:?set it in .env}
    SKILLNOTE_SECRET_KEY: ${SKILLNOTE_SECRET_KEY:?set it in .env}
    SKILLNOTE_DATABASE_URL: postgresql://skillnote:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/skillnote
    SKILLNOTE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    SKILLNOTE_TRUSTED_PROXIES: ${PROXY_NETWORK:-172.29.82}.2
  volumes:
    - data:/data  # The search index and other things that are made again if lost.
    - /tmp  # On disk, not in memory: an upload of up to 1 GiB waits here.
  networks: [default, storage]
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  proxy:
    <<: *confined
    image: caddy:2.11.2-alpine
    cap_add: [NET_BIND_SERVICE]
    stop_grace_period: 20s
    environment:
      SKILLNOTE_DOMAIN: ${SKILLNOTE_DOMAIN:?set it in .env}
      TLS: ${TLS:-}
    ports: ["80:80", "443:443", "443:443/udp"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - ./certs:/certs:ro
      - certificates:/data
    networks:
      default:
        ipv4_address: ${PROXY_NETWORK:-172.29.82}.2
    depends_on: [web]

  web:
    <<: *skillnote
    command: [skillnote, serve, --only, web, --host, 0.0.0.0]
    deploy:
      replicas: 2

  # Neither has a port. The web servers' /ready tells whether they work.
  worker:
    <<: *skillnote
    command: [skillnote, serve, --only, worker]
    healthcheck:
      disable: true

  beat:
    <<: *skillnote
    command: [skillnote, serve, --only, beat]
    healthcheck:
      disable: true

  postgres:
    <<: *confined
    image: postgres:17.9-bookworm
    user: postgres
    command: [postgres, -c, max_connections=200, -c, shared_buffers=256MB]
    stop_grace_period: 60s
    shm_size: 256mb
    environment:
      POSTGRES_USER: skillnote
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes:
      - database:/var/lib/postgresql/data
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    networks: [storage]
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, skillnote]
      interval: 5s
      start_period: 60s

  # It saves nothing: jobs are rows in the database, and beat wakes those whose message was lost.
  redis:
    <<: *confined
    image: redis:7.4-bookworm
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    networks: [storage]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

networks:
  # The proxy has a fixed address, outside the range that others get, so that it alone is trusted.
  default:
    ipam:
      config:
        - subnet: ${PROXY_NETWORK:-172.29.82}.0/24
          gateway: ${PROXY_NETWORK:-172.29.82}.1
          ip_range: ${PROXY_NETWORK:-172.29.82}.128/25
  storage:
    internal: true

volumes:
  database:
  data:
  certificates:
