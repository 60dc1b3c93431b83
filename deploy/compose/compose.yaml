# A gateway with a sample shop, shared state, Prometheus and Grafana, reachable from this machine alone.
# See docs/deploying.md.
name: louver

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      LOUVER_PASSWORD: ${LOUVER_PASSWORD:?set it in .env}
    volumes:
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30
    restart: unless-stopped

  louver:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [serve, --http, "0.0.0.0:8400", --sql, "0.0.0.0:6543", --tls-in-front]
    environment:
      LOUVER_MASTER_KEY: ${LOUVER_MASTER_KEY:?set it in .env}
      LOUVER_STATE: postgresql://louver_state:${LOUVER_PASSWORD}@postgres:5432/louver_state
      SHOP_URL: postgresql://louver_reader:${LOUVER_PASSWORD}@postgres:5432/shop
    volumes:
      - ./policy:/etc/louver:ro
      - louver:/var/lib/louver
    ports: ["127.0.0.1:8400:8400", "127.0.0.1:6543:6543"]
    depends_on:
      postgres: {condition: service_healthy}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
    volumes:
      - ./grafana-source.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/louver.yaml:ro
      - ../grafana:/etc/louver-dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  postgres:
  louver:
  prometheus:
