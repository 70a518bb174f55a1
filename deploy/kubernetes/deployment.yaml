apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka2mssql
spec:
  replicas: 2
  # A held or halted partition makes its pod unready. Old pods like that do not stop a rollout, and new ones do.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: kafka2mssql }
  template:
    metadata:
      labels: { app.kubernetes.io/name: kafka2mssql }
      # Scrape the pods, by these or by a PodMonitor: a Service would drop an unready one just when its metrics matter.
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      # limits.drain, five seconds to leave the group, and a margin.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: kafka2mssql
          image: kafka2mssql
          env:
            # For a command such as `status` that is run inside the pod.
            - { name: KAFKA2MSSQL_CONFIG, value: /etc/kafka2mssql/config.toml }
            - { name: KAFKA2MSSQL_DATABASE__PASSWORD_FILE, value: /run/secrets/kafka2mssql/password }
          ports:
            - { name: http, containerPort: 9464 }
          # It stays live through any outage, since a restart would only add a rebalance.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
          # The limit leaves room for a message of 64 MiB.
          resources:
            requests: { cpu: 250m, memory: 192Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/kafka2mssql, readOnly: true }
            - { name: secret, mountPath: /run/secrets/kafka2mssql, readOnly: true }
      volumes:
        - name: config
          configMap: { name: kafka2mssql }
        - name: secret
          secret: { secretName: kafka2mssql, defaultMode: 288 } # 0440
