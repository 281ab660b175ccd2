# Workers keep their state in Kafka, so they need no volume and no stable name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: snbroker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: snbroker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: snbroker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The image is read-only. Catalogue indexes, and kernels for another kind of CPU, need a writable cache.
        - name: copy-kernels
          image: snbroker
          command: [cp, -r, /var/cache/snbroker, /tmp/kernels]
          securityContext: &locked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: worker
          image: snbroker
          args: [run, --no-portal, --config, /etc/snbroker/config.yaml]
          env:
            - {name: NUMBA_CACHE_DIR, value: /tmp/kernels}
          envFrom:
            - secretRef: {name: snbroker, optional: true}
          ports:
            - {name: http, containerPort: 9108}
          startupProbe: # long enough to compile the kernels for another kind of CPU
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext: *locked
          volumeMounts:
            - {name: config, mountPath: /etc/snbroker, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: snbroker}}
        - {name: scratch, emptyDir: {sizeLimit: 256Mi}}
---
# One name for every worker, ready or not, which Prometheus looks up.
apiVersion: v1
kind: Service
metadata:
  name: snbroker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: snbroker}
  ports:
    - {name: http, port: 9108, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: snbroker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: snbroker}
