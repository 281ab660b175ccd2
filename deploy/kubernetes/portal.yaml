# The archive's writer, the page and the notifications. Its state is in PostgreSQL, so more replicas are safe.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: snbroker-portal
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: snbroker-portal}
  template:
    metadata:
      labels: {app.kubernetes.io/name: snbroker-portal}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: portal
          image: snbroker
          args: [portal, --config, /etc/snbroker/config.yaml]
          envFrom:
            - secretRef: {name: snbroker}
          ports:
            - {name: http, containerPort: 9108}
          # Not /readyz: while the database is away, the page and the metrics are what say so.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/snbroker, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: snbroker}}
        - {name: scratch, emptyDir: {sizeLimit: 256Mi}}
---
apiVersion: v1
kind: Service
metadata:
  name: snbroker-portal
spec:
  selector: {app.kubernetes.io/name: snbroker-portal}
  ports:
    - {name: http, port: 9108, targetPort: http}
