# The job as an application cluster, for the Flink Kubernetes Operator. See docs/deployment.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lastword-shop
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
---
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: lastword-shop
spec:
  # Built from the Dockerfile. Push it where the cluster can pull it.
  image: lastword:0.1.0
  flinkVersion: v2_2
  serviceAccount: flink
  # The operator replaces the image's configuration. The job adds its own part of flink-conf/ again.
  flinkConfiguration:
    env.java.opts.all: >-
      --add-exports=java.rmi/sun.rmi.registry=ALL-UNNAMED
      --add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED
      --add-opens=java.base/java.lang=ALL-UNNAMED
      --add-opens=java.base/java.lang.reflect=ALL-UNNAMED
      --add-opens=java.base/java.io=ALL-UNNAMED
      --add-opens=java.base/java.net=ALL-UNNAMED
      --add-opens=java.base/java.nio=ALL-UNNAMED
      --add-opens=java.base/java.text=ALL-UNNAMED
      --add-opens=java.base/java.time=ALL-UNNAMED
      --add-opens=java.base/java.util=ALL-UNNAMED
      --add-opens=java.base/java.util.concurrent=ALL-UNNAMED
      --add-opens=java.base/java.util.concurrent.atomic=ALL-UNNAMED
      --add-opens=java.base/java.util.concurrent.locks=ALL-UNNAMED
      --add-opens=java.base/sun.nio.ch=ALL-UNNAMED
      -XX:+UseParallelGC -XX:MetaspaceSize=200m -XX:+UseTransparentHugePages
      -XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=20000 -XX:Tier4CompileThreshold=200000
      -XX:Tier4BackEdgeThreshold=400000 -XX:InlineSmallCode=1000 -XX:FreqInlineSize=120
    taskmanager.memory.managed.fraction: "0.1"
    # Flink gives the JVM all of the pod's memory but this, and the Python workers need theirs.
    taskmanager.memory.jvm-overhead.min: 2g
    taskmanager.memory.jvm-overhead.max: 2g
    execution.checkpointing.dir: file:///var/lib/lastword/checkpoints
    execution.checkpointing.savepoint-dir: file:///var/lib/lastword/savepoints
    high-availability.type: kubernetes
    high-availability.storageDir: file:///var/lib/lastword/ha
    metrics.reporter.prometheus.factory.class: org.apache.flink.metrics.prometheus.PrometheusReporterFactory
  logConfiguration:
    log4j-console.properties: |
      rootLogger.level = WARN
      rootLogger.appenderRef.console.ref = Console
      appender.console.name = Console
      appender.console.type = Console
      appender.console.layout.type = PatternLayout
      appender.console.layout.pattern = %d{ISO8601} %-5p %c{1} - %m%n
      # It would print the pod's environment, and the password with it.
      logger.environment.name = org.apache.beam.runners.fnexecution.control.DefaultJobBundleFactory
      logger.environment.level = OFF
  jobManager:
    resource: {cpu: 1, memory: 2048m}
  taskManager:
    resource: {cpu: 2, memory: 4608m}
  job:
    jarURI: local:///opt/flink/opt/flink-python-2.2.1.jar
    entryClass: org.apache.flink.client.python.PythonDriver
    args: [-py, /opt/lastword/jobs/sync_tables.py, /opt/lastword/jobs/shop.yaml]
    parallelism: 2
    upgradeMode: savepoint
  podTemplate:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9249"
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 9999}
      containers:
        - name: flink-main-container
          env:
            - {name: KAFKA_SERVERS, value: "kafka:9092"}
            - {name: MYSQL_HOST, value: mysql}
            - {name: MYSQL_PORT, value: "3306"}
            - name: MYSQL_PASSWORD
              valueFrom:
                secretKeyRef: {name: lastword-shop, key: mysql-password}
          volumeMounts:
            - {name: state, mountPath: /var/lib/lastword}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: lastword-shop}
