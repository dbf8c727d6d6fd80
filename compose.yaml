# PostgreSQL and two servers of one state. See docs/guides/serve.md.
x-server: &server
  build: .
  command: serve postgresql://demur@database/demur --host 0.0.0.0 --labels ${LABELS:-fraud,ok}
  environment:
    DEMUR_TOKEN: ${DEMUR_TOKEN:?set it to a long random text}
    PGPASSWORD: ${PGPASSWORD:?set it to a long random text}
  depends_on:
    database:
      condition: service_healthy
  read_only: true
  tmpfs: /tmp
  restart: unless-stopped
  stop_grace_period: 60s

services:
  database:
    image: postgres:15
    environment:
      POSTGRES_USER: demur
      POSTGRES_PASSWORD: ${PGPASSWORD}
    volumes: [data:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username demur
      interval: 2s
      retries: 30
    restart: unless-stopped
  first:
    <<: *server
    ports: ["127.0.0.1:8001:8000"]
  second:
    <<: *server
    ports: ["127.0.0.1:8002:8000"]

volumes:
  data:
