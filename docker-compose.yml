# The whole job on one machine: each `docker compose up` sends and stores one message of 46,000 records.
#
# To see the rows:
#   docker compose exec sqlserver /opt/mssql-tools18/bin/sqlcmd -C -U sa -d shop -Q "SELECT COUNT(*) FROM dbo.OrderLines"
# To ask the daemon:
#   docker compose exec kafka2mssql kafka2mssql status
# To send another message:
#   docker compose run --rm producer
# The metrics are at http://127.0.0.1:9464/metrics, and `docker compose down -v` removes everything.
# `docker compose --profile monitoring up` also starts Prometheus, and Grafana at http://127.0.0.1:3000.
#
# Starting it accepts Microsoft's licence for SQL Server Developer Edition, which is not for production.
name: kafka2mssql

x-password: &password ${DEMO_SQL_PASSWORD:-Only-a-demo-2022}

x-kafka: &kafka
  image: apache/kafka:4.4.0

x-sqlserver: &sqlserver
  image: mcr.microsoft.com/mssql/server:2022-latest
  # Microsoft builds no other.
  platform: linux/amd64

services:
  kafka:
    <<: *kafka
    ports:
      - 127.0.0.1:9092:9092
    # With any of these set, the image drops its own defaults, so the list has to be whole.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # A client is sent on to the advertised address, which differs between containers and the host.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 10s
      timeout: 30s
      retries: 18

  sqlserver:
    <<: *sqlserver
    ports:
      - 127.0.0.1:1433:1433
    environment:
      ACCEPT_EULA: "Y"
      MSSQL_PID: Developer
      MSSQL_SA_PASSWORD: *password
      SQLCMDPASSWORD: *password
    healthcheck:
      # After a restart, logins work before the databases have recovered.
      test:
        - CMD
        - /opt/mssql-tools18/bin/sqlcmd
        - -C
        - -b
        - -U
        - sa
        - -Q
        - IF EXISTS (SELECT * FROM sys.databases WHERE state <> 0) THROW 50000, 'recovering', 1
      interval: 5s
      timeout: 15s
      retries: 36

  tables:
    <<: *sqlserver
    depends_on:
      sqlserver: { condition: service_healthy }
    environment:
      SQLCMDPASSWORD: *password
    volumes:
      - ./deploy/demo:/demo:ro
    entrypoint: [sh, /demo/create-tables.sh, sqlserver]

  producer:
    <<: *kafka
    depends_on:
      kafka: { condition: service_healthy }
    volumes:
      - ./deploy/demo:/demo:ro
    entrypoint: [bash, /demo/produce.sh, "kafka:19092"]

  kafka2mssql:
    build: .
    depends_on:
      tables: { condition: service_completed_successfully }
      producer: { condition: service_completed_successfully }
    ports:
      - 127.0.0.1:9464:9464
    environment:
      # For a command such as `status` that is run inside the container.
      KAFKA2MSSQL_CONFIG: /etc/kafka2mssql/config.toml
      KAFKA2MSSQL_KAFKA__BROKERS: kafka:19092
      # The container's certificate is one that it signed itself.
      KAFKA2MSSQL_DATABASE__CONNECTION: Server=tcp:sqlserver,1433;Database=shop;User Id=sa;TrustServerCertificate=true
      KAFKA2MSSQL_DATABASE__PASSWORD: *password
    volumes:
      - ./config/demo.toml:/etc/kafka2mssql/config.toml:ro
    read_only: true
    cap_drop: [ALL]
    # Longer than the daemon's drain, so that it is not killed in the middle of one.
    stop_grace_period: 40s

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/kafka2mssql.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboard.json:/dashboards/kafka2mssql.json:ro
