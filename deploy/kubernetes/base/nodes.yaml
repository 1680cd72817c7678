apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: idmint
spec:
  replicas: 3
  serviceName: idmint-nodes
  # A recovery needs every node, and a frozen one is not ready. So no pod may wait for another to start.
  podManagementPolicy: Parallel
  # A rollout still takes one pod at a time, and waits this long for each.
  minReadySeconds: 15
  selector:
    matchLabels:
      app.kubernetes.io/name: idmint
  template:
    metadata:
      labels:
        app.kubernetes.io/name: idmint
    spec:
      # The Service "idmint" would inject IDMINT_ variables among the settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # More than IDMINT_DRAIN_DELAY and IDMINT_STOP_TIMEOUT together.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: idmint
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: idmint
      containers:
        - name: idmint
          image: idmint
          args: [serve]
          envFrom:
            - configMapRef:
                name: idmint
          env:
            - name: IDMINT_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # Not a DNS name, which would lead to the pod's old address for a while after each restart.
            - name: IDMINT_ADVERTISE
              value: $(POD_IP):7070
            - name: IDMINT_ZOOKEEPER_AUTH
              valueFrom:
                secretKeyRef:
                  name: idmint
                  key: zookeeper-auth
          ports:
            - name: grpc
              containerPort: 7070
            - name: http
              containerPort: 7071
          # Never /readyz: a frozen node must stay up until it is recovered.
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          # Never /readyz: a restart during an outage of ZooKeeper would throw away what the node holds.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
            limits:
              memory: 768Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/idmint
            # No subPath, which would keep a changed Secret from reaching the pod.
            - name: tokens
              mountPath: /etc/idmint/tokens
              readOnly: true
      volumes:
        - name: tokens
          secret:
            secretName: idmint
            items:
              - key: tokens.yaml
                path: tokens.yaml
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # For the journal. It needs four times the scopes and receipts, which may fill half of ZooKeeper's heap.
            storage: 1Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: idmint
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: idmint
