apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: idmint-zookeeper
spec:
  replicas: 3
  serviceName: idmint-zookeeper
  # None is ready before two have started.
  podManagementPolicy: Parallel
  minReadySeconds: 15
  selector:
    matchLabels:
      app.kubernetes.io/name: idmint-zookeeper
  template:
    metadata:
      labels:
        app.kubernetes.io/name: idmint-zookeeper
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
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
              app.kubernetes.io/name: idmint-zookeeper
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: idmint-zookeeper
      containers:
        - name: zookeeper
          image: zookeeper:3.9
          command:
            - bash
            - -ec
            - |
              mkdir -p /data/snapshots /data/log
              echo $((${POD_NAME##*-} + 1)) > /data/snapshots/myid
              # A server that waited with an empty disk has stored the epoch -1, and could not start a database with it.
              if [ -e /data/log/initialize ]; then
                grep -lsx -e -1 /data/snapshots/version-2/*Epoch | xargs rm -f
              fi
              exec zkServer.sh start-foreground /config/zoo.cfg
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            # A restarted peer has a new address, so Java must not remember the old one for long.
            - name: JVMFLAGS
              value: -Xmx512m -Dsun.net.inetaddr.ttl=5
            - name: JMXDISABLE
              value: "true"
          ports:
            - name: client
              containerPort: 2181
            - name: quorum
              containerPort: 2888
            - name: election
              containerPort: 3888
          # srvr gives a mode only within a quorum; ruok answers without one.
          readinessProbe:
            exec:
              command: [bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/2181 && echo srvr >&3 && grep -q "^Mode: " <&3']
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket:
              port: client
            initialDelaySeconds: 60
            failureThreshold: 6
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: config
              mountPath: /config
              readOnly: true
            - name: scratch
              mountPath: /logs
              subPath: logs
            - name: scratch
              mountPath: /tmp
              subPath: tmp
      volumes:
        - name: config
          configMap:
            name: idmint-zookeeper
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: idmint-zookeeper
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: idmint-zookeeper
