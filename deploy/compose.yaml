# A cluster on one machine. docs/deploying.md has the commands that start it.
name: idmint

x-image: &image
  image: idmint:local
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    zookeeper:
      condition: service_healthy

x-node: &node
  <<: *image
  restart: unless-stopped
  stop_grace_period: 15s
  environment:
    IDMINT_ZOOKEEPER: zookeeper:2181/idmint
    IDMINT_TOKENS: /etc/idmint/tokens.yaml
  configs:
    - source: tokens
      target: /etc/idmint/tokens.yaml
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:7071/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
    interval: 10s
    start_period: 30s

services:
  # A single server has no election, so db.autocreate=false would not keep it from serving an empty disk.
  zookeeper:
    image: zookeeper:3.9
    restart: unless-stopped
    environment:
      ZOO_AUTOPURGE_PURGEINTERVAL: "1"
      ZOO_ADMINSERVER_ENABLED: "false"
    volumes:
      - zookeeper-snapshots:/data
      - zookeeper-log:/datalog
    healthcheck:
      test: [CMD, bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/2181 && echo srvr >&3 && grep -q "^Mode: " <&3']
      interval: 5s
      start_period: 30s

  # Its profile keeps it out of `up`: a ZooKeeper that has lost its data must not become a new cluster.
  init:
    <<: *image
    profiles: [init]
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [init, --zookeeper, "zookeeper:2181/idmint"]

  node-1:
    <<: *node
    command: [serve, --name, node-1, --advertise, "node-1:7070"]
    ports: ["127.0.0.1:7070:7070", "127.0.0.1:7071:7071"]
    volumes: ["node-1:/var/lib/idmint"]

  node-2:
    <<: *node
    command: [serve, --name, node-2, --advertise, "node-2:7070"]
    ports: ["127.0.0.1:7072:7070", "127.0.0.1:7073:7071"]
    volumes: ["node-2:/var/lib/idmint"]

  node-3:
    <<: *node
    command: [serve, --name, node-3, --advertise, "node-3:7070"]
    ports: ["127.0.0.1:7074:7070", "127.0.0.1:7075:7071"]
    volumes: ["node-3:/var/lib/idmint"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    configs:
      - source: prometheus
        target: /etc/prometheus/prometheus.yml
      - source: rules
        target: /etc/prometheus/rules.yaml
    volumes: ["prometheus:/prometheus"]

configs:
  tokens:
    content: |
      tokens:
        - name: operator
          token: "${IDMINT_TOKEN:?set it to 16 or more random letters and digits}"
          rights: [issue, admin]
        - name: prometheus
          token: "${IDMINT_MONITOR_TOKEN:?set it to 16 or more other random letters and digits}"
          rights: [monitor]
  prometheus:
    content: |
      global:
        scrape_interval: 15s
        evaluation_interval: 15s
      rule_files: [rules.yaml]
      scrape_configs:
        - job_name: idmint
          authorization:
            credentials: "${IDMINT_MONITOR_TOKEN}"
          static_configs:
            - targets: ["node-1:7071", "node-2:7071", "node-3:7071"]
  rules:
    file: prometheus/rules.yaml

volumes:
  zookeeper-snapshots:
  zookeeper-log:
  node-1:
  node-2:
  node-3:
  prometheus:
