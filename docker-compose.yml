# PostgreSQL -> Debezium -> Kafka -> lastword on Flink -> MySQL. See docs/deployment.md.
# The passwords are for a trial on one machine. Set POSTGRES_PASSWORD and MYSQL_PASSWORD to change them.
name: lastword

x-patience: &patience
  interval: 5s
  timeout: 20s
  retries: 60

x-lastword: &lastword
  build: .
  # Reaps the Python workers that a failed job leaves behind.
  init: true
  environment:
    KAFKA_SERVERS: kafka:9092
    MYSQL_HOST: mysql
    MYSQL_PORT: "3306"
    MYSQL_PASSWORD: ${MYSQL_PASSWORD:-lastword}
  volumes:
    - state:/var/lib/lastword

services:
  postgres:
    image: postgres:17
    command: postgres -c wal_level=logical
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-lastword}
    volumes:
      - ./deploy/compose/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - postgres:/var/lib/postgresql/data
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *patience
      # Over TCP, which is closed while the tables are being made.
      test: pg_isready -h 127.0.0.1 -U postgres

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,OUTSIDE://:29092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: "4"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    ports: ["127.0.0.1:29092:29092"]
    healthcheck:
      <<: *patience
      test: /opt/kafka/bin/kafka-cluster.sh cluster-id --bootstrap-server localhost:9092
      interval: 15s

  debezium:
    image: &debezium ${DEBEZIUM_IMAGE:-debezium/connect:3.0.0.Final}
    environment:
      BOOTSTRAP_SERVERS: kafka:9092
      GROUP_ID: debezium
      CONFIG_STORAGE_TOPIC: debezium-configs
      OFFSET_STORAGE_TOPIC: debezium-offsets
      STATUS_STORAGE_TOPIC: debezium-statuses
      CONNECT_CONFIG_PROVIDERS: env
      CONNECT_CONFIG_PROVIDERS_ENV_CLASS: org.apache.kafka.common.config.provider.EnvVarConfigProvider
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-lastword}
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: curl -fs http://debezium:8083/connectors

  # Registers the connector, and ends once it has a topic for the job to find.
  connector:
    image: *debezium
    entrypoint: [timeout, "300", sh, -ec]
    command:
      - |
        curl -fsS -X PUT -H 'Content-Type: application/json' -d @/connector.json http://debezium:8083/connectors/shop/config
        until curl -fs http://debezium:8083/connectors/shop/topics | grep -q shop.public; do sleep 1; done
    volumes:
      - ./deploy/compose/connector.json:/connector.json:ro
    depends_on:
      debezium: {condition: service_healthy}

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: replica
      MYSQL_USER: sync
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:-lastword}
    volumes:
      - mysql:/var/lib/mysql
    ports: ["127.0.0.1:3306:3306"]
    healthcheck:
      <<: *patience
      test: mysqladmin ping -h 127.0.0.1

  jobmanager:
    <<: *lastword
    command: >-
      jobmanager.sh start-foreground
      -D jobmanager.rpc.address=jobmanager -D jobmanager.bind-host=0.0.0.0
      -D rest.address=jobmanager -D rest.bind-address=0.0.0.0
      -D metrics.reporter.prometheus.factory.class=org.apache.flink.metrics.prometheus.PrometheusReporterFactory
    restart: unless-stopped
    ports: ["127.0.0.1:8081:8081"]
    healthcheck:
      <<: *patience
      test: curl -fs http://localhost:8081/overview

  taskmanager:
    <<: *lastword
    # Each replica must tell the others its own address.
    entrypoint: [sh, -c, 'exec "$$@" -D taskmanager.host="$$(hostname -i)"', sh]
    command: >-
      taskmanager.sh start-foreground
      -D jobmanager.rpc.address=jobmanager -D taskmanager.bind-host=0.0.0.0 -D taskmanager.rpc.port=6122
      -D metrics.reporter.prometheus.factory.class=org.apache.flink.metrics.prometheus.PrometheusReporterFactory
    restart: unless-stopped
    deploy:
      replicas: 2
    depends_on:
      jobmanager: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: curl -fs -o /dev/null http://localhost:9249/metrics

  job:
    <<: *lastword
    command: lastword submit jobs/shop.yaml --jobmanager jobmanager:8081 --state-dir /var/lib/lastword/shop --watch
    # A refusal needs a person, so it is not tried for ever.
    restart: on-failure:3
    depends_on:
      connector: {condition: service_completed_successfully}
      mysql: {condition: service_healthy}
      taskmanager: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: curl -fs http://jobmanager:8081/overview | grep -q '"jobs-running":[1-9]'

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *patience
      test: wget -q -O /dev/null http://localhost:9090/-/ready

volumes:
  kafka:
  mysql:
  postgres:
  state:
